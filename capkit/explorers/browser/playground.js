// The playground: the terms of the loss as switches, beside the plane that they train.
//
// ask("train", {choices, steps}) gives a run as it stands after so many steps. The page asks for
// every frame, because Colab shows only what a kernel sends while it is answering a message.

const STEPS_A_SECOND = 60;
const REGION_CELLS = 44; // along one side, for the classifier's answers
const MOST_ZOOM = 5; // how far a plane may shrink in order to share the previous run's scale
const PRIORS = { none: "no prior", kl: "KL", gaussian: "Gaussian MMD", aggd: "AGGD MMD" };
const TERMS = {
  recon: ["reconstruction", "rebuilds features from a dot"],
  prior: ["prior", "spreads the dots like the prior"],
  maoc: ["MAOC", "gathers and separates grades"],
  ce: ["cross-entropy", "predicts the grade"],
  ag: ["soft labels", "credit the neighbouring grades"],
  orm: ["regression", "predicts the grade as a number"],
};
const WIDTHS = range(19).map((step) => (step + 2) / 10);
const SLIDERS = {
  weight: { term: "prior", label: "weight", stops: range(17).map((step) => +(10 ** (step / 4 - 2)).toPrecision(3)) },
  maoc_weight: { term: "maoc", label: "weight", stops: [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10] },
  sigma_left: { term: "ag", label: "σℓ", stops: WIDTHS },
  sigma_right: { term: "ag", label: "σr", stops: WIDTHS },
};
const twoPlaces = (value) => value.toFixed(2);
const READINGS = {
  explained: ["variance between grades", percent],
  spread: ["spread of the dots", twoPlaces],
  error: ["reconstruction error", twoPlaces],
  too_low: ["graded too low", percent],
  too_high: ["graded too high", percent],
};
const short = (value) => `${+value.toPrecision(3)}`;

// The classifier's logits at a point. Each of its two layers is a flat weight and a bias.
const logitsAt = (point, layers) =>
  layers.reduce((x, [weight, bias], k) =>
    bias.map((y, o) => {
      for (let i = 0; i < x.length; i++) y += weight[o * x.length + i] * x[i];
      return k === 0 ? Math.max(y, 0) : y;
    }), point);

// The images over the prior's contours and the classifier's answers.
function paintPlane(canvas, data, run, [x, y, reach], small = false) {
  const { pen, side, ink, font, dark, paper } = penFor(canvas);
  if (!run || !side) return;
  const colours = data.colours.map((colour) => themed(colour, dark));
  const unit = side / 2 / reach;
  const place = ([a, b]) => [side / 2 + (a - x) * unit, side / 2 - (b - y) * unit];
  const trace = (places, globalAlpha, strokeStyle = ink, lineWidth = 1) => {
    Object.assign(pen, { strokeStyle, globalAlpha, lineWidth });
    pen.stroke(new Path2D(`M${places.join("L")}`));
    pen.globalAlpha = 1;
  };
  const disc = (point, radius, fillStyle) => (circle(pen, ...place(point), radius), Object.assign(pen, { fillStyle }).fill());
  const size = Math.max(11, side / 36);
  const say = (text, at, textAlign = "center") => {
    Object.assign(pen, { font: `600 ${size}px ${font}`, textAlign, textBaseline: "middle", lineJoin: "round" });
    Object.assign(pen, { strokeStyle: paper, lineWidth: 3, fillStyle: ink });
    pen.strokeText(text, ...at);
    pen.fillText(text, ...at);
  };

  if (run.classifier && !small) {
    const middles = range(REGION_CELLS).map((cell) => reach * ((2 * cell + 1) / REGION_CELLS - 1));
    const inks = data.colours.map((colour) => channels(colour, dark));
    const pixels = middles.flatMap((down) =>
      middles.flatMap((across) => {
        const sharpened = softmax(logitsAt([x + across, y - down], run.classifier).map((logit) => 4 * logit));
        return [...range(3).map((channel) => sum(sharpened.map((share, grade) => share * inks[grade][channel]))), 38];
      }),
    );
    const regions = Object.assign(document.createElement("canvas"), { width: REGION_CELLS, height: REGION_CELLS });
    regions.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(pixels), REGION_CELLS), 0, 0);
    pen.drawImage(regions, 0, 0, side, side);
  }
  for (const contour of run.contours) trace(contour.map(place), 0.6);
  pen.setLineDash([side / 80]);
  for (const [grade, outline] of run.clouds) trace(outline.map(place), 1, colours[grade]);
  pen.setLineDash([]);
  const groups = colours.map((_, grade) => run.latents.filter((_, n) => data.grades[n] === grade));
  groups.forEach((points, grade) => points.forEach((point) => disc(point, Math.max(1.3, side / 150), colours[grade])));

  const power = 10 ** Math.floor(Math.log10(0.6 * reach));
  const length = power * [5, 2, 1].find((digit) => digit * power <= 0.6 * reach);
  trace([[8, side - 13], [8, side - 8], [8 + length * unit, side - 8], [8 + length * unit, side - 13]], 1, ink, 1.5);
  say(short(length), [13 + length * unit, side - 11], "left");
  if (small) return;

  const lowest = run.contours[1]?.reduce((a, b) => (b[1] < a[1] ? b : a));
  if (lowest) say(`${percent(data.masses[1])} of the prior`, place(lowest));
  if (run.clouds.length) say("dashed: one image’s cloud", [side / 2, size]);
  const centres = groups.map((points) => [0, 1].map((d) => sum(points.map((point) => point[d])) / points.length));
  centres.forEach((centre, grade) => {
    // Where grades run together, numbers would hide each other and the dots.
    if (centres.filter(([a, b]) => unit * Math.hypot(centre[0] - a, centre[1] - b) < 1.8 * size).length !== 1) return;
    disc(centre, 0.95 * size, colours[grade]);
    disc(centre, 0.75 * size, paper);
    say(data.numbers[grade], place(centre));
  });
}

// Each term's setting in words, with "off" for one that is left out.
function settingsOf(choices) {
  const details = {
    prior: `${PRIORS[choices.prior]} × ${short(choices.weight)}`,
    maoc: `× ${short(choices.maoc_weight)}`,
    ag: `(${short(choices.sigma_left)}, ${short(choices.sigma_right)})`,
  };
  const words = (name) => ([false, "none"].includes(choices[name]) ? "off" : (details[name] ?? "on"));
  return Object.entries(TERMS).map(([name, [title]]) => [title, words(name)]);
}

// One row for each term of the loss. Gives a function that reads them all.
function addTerms(form, data) {
  const [rows, sliders] = [{}, {}];
  for (const [name, [title, meaning]] of Object.entries(TERMS)) {
    rows[name] = add(form, "div", "playground-term", { "data-term": name });
    const head = add(rows[name], "div", "playground-name");
    const label = add(head, name === "prior" ? "span" : "label");
    if (name !== "prior") add(label, "input", "", { type: "checkbox", name, checked: data.start[name] });
    write(label, "strong", "", title);
    add(head, "span", "playground-value");
    write(rows[name], "div", "playground-meaning", meaning);
  }
  const priors = add(rows.prior, "div", "playground-priors", { role: "radiogroup", "aria-label": "prior" });
  for (const [value, words] of Object.entries(PRIORS)) {
    const label = add(priors, "label");
    add(label, "input", "", { type: "radio", name: "prior", value, checked: value === data.start.prior });
    label.append(words);
  }
  for (const [name, { term, label, stops }] of Object.entries(SLIDERS)) {
    const start = data.start[name];
    const values = [...stops.filter((stop) => Math.abs(stop - start) > 1e-9), start].sort((a, b) => a - b);
    const row = write(rows[term], "label", "playground-slider", label);
    const properties = { type: "range", name, max: values.length - 1, value: values.indexOf(start) };
    const input = add(row, "input", "", { ...properties, "aria-label": `${TERMS[term][0]}: ${label}` });
    sliders[name] = { input, values, term, shown: add(row, "span") };
  }
  const preview = add(rows.ag, "div", "playground-label", { role: "img" });
  const bars = data.colours.map(() => add(preview, "i"));
  const middle = Math.floor(bars.length / 2);
  write(preview, "span", "", `the label of grade ${data.numbers[middle]}`);

  return function read() {
    const choices = {};
    for (const name in TERMS) choices[name] = name === "prior" ? form.elements.prior.value : form.elements[name].checked;
    for (const name in TERMS) rows[name].classList.toggle("is-off", [false, "none"].includes(choices[name]));
    for (const [name, { input, values, term, shown }] of Object.entries(sliders)) {
      choices[name] = values[input.value];
      input.disabled = rows[term].classList.contains("is-off");
      input.setAttribute("aria-valuetext", (shown.textContent = short(choices[name])));
    }
    const shares = softLabel(middle, choices.sigma_left, choices.sigma_right, bars.length);
    preview.setAttribute("aria-label", `The soft label of grade ${data.numbers[middle]}: ${shares.map(percent).join(", ")}`);
    bars.forEach((bar, grade) => {
      Object.assign(bar.style, { height: `${100 * shares[grade]}%`, background: themed(data.colours[grade], isDark(form)) });
    });
    return choices;
  };
}

function show(element, data, ask) {
  const last = data.steps;
  const root = add(add(element, "div", "capkit"), "div", "playground");
  const stage = add(root, "div", "playground-stage");
  const bar = add(stage, "div", "playground-bar");
  const canvas = add(stage, "canvas", "playground-now", { role: "img" });
  const aside = add(stage, "div", "playground-before");
  write(aside, "strong", "", "The previous run");
  const earlier = add(aside, "canvas", "", { "aria-hidden": true });
  const difference = add(aside, "div", "playground-difference");
  const table = add(stage, "div", "playground-readings", { role: "table" });
  const key = add(root, "div", "capkit-key");
  const swatches = data.titles.map((title) => {
    const entry = add(key, "span");
    entry.append(add(entry, "i"), title);
    return entry.firstChild;
  });
  const form = add(root, "form", "playground-loss", { onsubmit: (event) => event.preventDefault() });
  write(form, "div", "playground-heading", "The loss, on one batch");
  const read = addTerms(form, data);
  const note =
    "Each dot is an image, each tint is where the classifier gives that grade, and the bar shows the scale. " +
    "This is a small model of CAP-WAE: it rebuilds frozen features and not photographs, its soft labels’ widths are set " +
    "and not learned, and the paper weights the prior by 0.1 and MAOC by 0.05.";
  write(root, "p", "capkit-note", [data.note, note].filter(Boolean).join(" "));
  const spoken = add(root, "div", "capkit-spoken", { role: "status" });

  // `wanted` is where the reader has asked to be. `run` and `before` are what has come back.
  const wanted = { choices: read(), steps: data.run.steps, before: null };
  let [run, before, view, mode, isWorking] = [data.run, null, data.run.view, "settled", false];
  let answered = JSON.stringify(wanted);

  function draw() {
    const shared = (own, other) => [own[0], own[1], Math.min(Math.max(own[2], other?.[2] ?? 0), MOST_ZOOM * own[2])];
    const share = mode === "playing" ? 0.35 : 1;
    view = shared(run.view, before?.view).map((value, i) => view[i] + share * (value - view[i]));
    paintPlane(canvas, data, run, view);
    paintPlane(earlier, data, before, before ? shared(before.view, view) : view, true);
    swatches.forEach((swatch, grade) => (swatch.style.background = themed(data.colours[grade], isDark(root))));

    const reading = (of, name) => (Number.isFinite(of?.readings[name]) ? READINGS[name][1](of.readings[name]) : "–");
    const rows = Object.entries(READINGS).map(([name, [title]]) => [title, reading(run, name), reading(before, name)]);
    table.replaceChildren();
    [["", "this run", "previous"], ["step", run.steps, before?.steps ?? "–"], ...rows].forEach((cells, number) => {
      const row = add(table, "div", "", { role: "row" });
      for (const textContent of cells) add(row, "span", "", { role: number ? "cell" : "columnheader", textContent });
    });
    const settings = settingsOf(run.choices);
    const changed = before && settingsOf(before.choices).filter(([, words], i) => words !== settings[i][1]);
    const had = changed && `had ${changed.map((pair) => pair.join(" ")).join(", ") || "the same settings"}`;
    difference.textContent = had ?? "Change a setting, and this run stays here to compare with.";
    for (const value of form.querySelectorAll(".playground-value")) {
      const name = value.closest("[data-term]").dataset.term;
      const isDue = name === "prior" && run.choices.prior === "aggd" && !run.contours.length;
      const term = name === "prior" ? (run.terms.mmd ?? run.terms.kl) : run.terms[name];
      value.textContent = isDue ? `from step ${data.fittingStep}` : [false, "none"].includes(run.choices[name]) ? "" : (term?.toFixed(2) ?? "");
    }
    counter.textContent = `step ${run.steps} of ${last}`;
    counter.style.setProperty("--done", percent(run.steps / last));
    const stated = `${settings.map((pair) => pair.join(" ")).join(", ")}. Step ${run.steps}: ${rows.map(([title, now]) => `${title} ${now}`).join("; ")}.`;
    canvas.setAttribute("aria-label", `The latent plane under ${stated}`);
    if (mode !== "playing") spoken.textContent = stated;
  }

  // One question at a time, until what is drawn is what is wanted.
  async function work() {
    play.textContent = mode === "playing" ? "Pause" : "Play";
    if (isWorking) return;
    root.ariaBusy = isWorking = true;
    try {
      for (let clock = performance.now(); mode === "playing" || answered !== JSON.stringify(wanted); ) {
        const now = await new Promise(requestAnimationFrame);
        // A slow machine draws fewer frames. A tab that was hidden goes on from where it was.
        const due = Math.max(1, Math.min(8, Math.round(((now - clock) * STEPS_A_SECOND) / 1000)));
        clock = now;
        if (mode === "playing") wanted.steps = Math.min(last, wanted.steps + due);
        const asked = { ...wanted };
        const found = await ask("train", { choices: asked.choices, steps: asked.steps });
        // A run that was cut short trains on beside the new one, so that they end at the same step.
        let other = asked.before;
        if (other && (other.steps < asked.steps || !other.latents))
          other = await ask("train", { choices: other.choices, steps: Math.max(other.steps, asked.steps) });
        if (wanted.before === asked.before) wanted.before = other;
        [run, before, answered] = [found, other, JSON.stringify({ ...asked, before: other })];
        if (mode === "playing" && wanted.steps === last) mode = "settled";
        draw();
      }
      play.textContent = "Play";
      draw();
      const brief = (each) => each && { choices: each.choices, steps: each.steps };
      ask("keep", { run: brief(run), before: brief(before) }).catch(fail);
    } catch (error) {
      fail(error);
    }
    root.ariaBusy = isWorking = false;
  }

  function fail(error) {
    [mode, play.textContent, difference.textContent] = ["paused", "Play", `Training stopped. ${error.message}`];
  }

  function go(newMode, steps) {
    [mode, wanted.steps] = [newMode, steps];
    work();
  }
  const begin = () => (prefersCalm() ? go("settled", last) : go("playing", 0));
  const button = (textContent, onclick) => add(bar, "button", "", { type: "button", textContent, onclick });
  const play = button("Play", () => (mode === "playing" ? go("paused", wanted.steps) : go("playing", wanted.steps % last)));
  button("Step", () => go("paused", (wanted.steps % last) + 1));
  button("Reset", () => go("paused", 0));
  const counter = add(bar, "span", "playground-counter");

  // A slider's number follows the drag, and only letting go makes a new run.
  form.oninput = read;
  form.onchange = () => {
    wanted.before = { choices: wanted.choices, steps: wanted.steps };
    wanted.choices = read();
    if (mode === "paused") work();
    else begin();
  };

  // An untrained run starts when the reader can see it, unless they have taken the controls.
  const watcher = new IntersectionObserver(
    (entries) => entries.some((entry) => entry.isIntersecting) && (watcher.disconnect(), begin()),
    { threshold: 0.6 },
  );
  if (run.steps === 0) watcher.observe(canvas);
  root.onclick = root.onchange = () => watcher.disconnect();
  draw();
  const stop = watchLooks(root, () => (read(), draw()));
  return () => ((mode = "paused"), stop());
}
