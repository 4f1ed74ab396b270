// DAW and its schedule: the scenes of capkit/explorers/curriculum.py.

scenes.daw = () => {
  // Each loss as three functions of p: its weight on −log p, its value, and its pull on the logit.
  const loss = (value, pull) => [(p) => value(p) / -Math.log(p), value, pull];
  const daw = (gamma) => loss((p) => -(p ** gamma) * Math.log(p), (p) => p ** gamma * (1 - p));
  const focal = loss((p) => -((1 - p) ** 2) * Math.log(p), (p) => (1 - p) ** 2 * (1 - p - 2 * p * Math.log(p)));
  const gce = loss((p) => (1 - p ** 0.7) / 0.7, (p) => p ** 0.7 * (1 - p));

  const ps = linspace(0.002, 0.998, 200);
  const x = axis("pₜ, the true grade's probability", [0, 1]);
  const panels = [
    ["Weight", "weight on −log pₜ", 1.05],
    ["Loss", "loss", 4],
    ["Pull", "pull on the true grade's logit", 1.25],
  ].map(([title, label, top], i) =>
    panel(title, { x, y: axis(label, [0, top]), width: 270 }, [
      curve(ps, daw(0)[i], GREY, { strokeWidth: 1.5 }),
      curve(ps, focal[i], GREEN, { strokeWidth: 1.5 }),
    ]),
  );
  return {
    panels,
    draw: ({ gamma }) =>
      panels.forEach((each, i) =>
        each.draw([
          curve(ps, daw(gamma)[i], BLUE, { strokeWidth: 5.5 }),
          curve(ps, gce[i], GOLD, { strokeWidth: 1.5 }), // last, as it may lie on DAW
        ]),
      ),
    key: [["DAW", BLUE], ["cross-entropy", GREY], ["focal loss", GREEN], ["GCE, q = 0.7", GOLD]],
  };
};

scenes.schedule = ({ examples }) => {
  const x = axis("epoch", [0, 500]);
  const schedule = panel("The schedule", { x, y: axis("γ", [-0.03, 1.03]) });
  const weights = panel("An image's weight", { x, y: axis("pₜ to the power γ", [-0.03, 1.03]) });
  const [all, colours] = [d3.range(501), [BLUE, ORANGE, GREEN]];

  function draw({ start, end, epochs }) {
    const gamma = (epoch) => start + (end - start) * Math.min(epoch / epochs, 1);
    schedule.draw([curve(all, gamma, "currentColor")]);
    weights.draw(Object.values(examples).map((p, i) => curve(all, (epoch) => p ** gamma(epoch), colours[i])));
  }
  return { panels: [schedule, weights], draw, key: d3.zip(Object.keys(examples), colours) };
};

scenes.daw_head = ({ rows, gammas, shares }) => {
  const heads = d3.index(rows, (row) => `${[row.start, row.end, row.wrong]}`);
  const summed = ([name, steps]) => [name, Array.from(d3.cumsum(steps), (thousandths) => thousandths / 1000)];
  const recorded = (...settings) => Object.fromEntries(Object.entries(heads.get(`${settings}`).curves).map(summed));
  const frame = { x: axis("epoch", [0, rows[0].curves.qwk.length]), width: 270 };
  const scores = panel("Validation QWK", { ...frame, y: axis("QWK", [0, 1.03]) });
  const weights = panel("DAW's weights", { ...frame, y: axis("mean weight", [0, 1.03]) });
  const last = panel(
    "Last QWK if γ never changes",
    { x: namedAxis("γ (0 is cross-entropy)", gammas), y: namedAxis("wrong labels", shares.map((s) => percent(s))), width: 270, marginLeft: 58 },
    scoreMap(shares.map((share) => gammas.map((gamma) => recorded(gamma, gamma, share).qwk.at(-1)))),
  );
  const byEpoch = (values, stroke) => line(values.map((value, i) => [i + 1, Math.max(value, 0)]), stroke);
  const ending = (values) => fixed(values.at(-1), 2);

  function draw({ start, end, wrong }) {
    const [found, plain] = [recorded(start, end, wrong), recorded(0, 0, wrong)];
    scores.draw(
      [byEpoch(plain.qwk, GREY), byEpoch(found.qwk, BLUE)],
      `DAW ends at ${ending(found.qwk)},\ncross-entropy at ${ending(plain.qwk)}`,
    );
    weights.draw(
      [byEpoch(found.right, GREEN), byEpoch(found.wrong, ORANGE)],
      found.wrong.length ? `wrong ones end at ${ending(found.wrong)}` : "no label is wrong",
    );
    last.draw(markOnMap([placeAmong(gammas, start), placeAmong(gammas, end)], placeAmong(shares, wrong)));
  }
  const key = [["DAW", BLUE], ["cross-entropy", GREY], ["correct labels", GREEN], ["wrong labels", ORANGE]];
  const note = `In the notebook, each move trains a head. This page replays ${rows.length} that capkit trained on simulated
    eyes with the settings of lesson 04, so γ stops at fewer values.`;
  return { panels: [scores, weights, last], draw, key, note };
};
