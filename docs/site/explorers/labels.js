// Soft labels: the scenes of capkit/explorers/labels.py.

const targetAxis = axis("target probability", [0, 1.15]);

function drawLabel(onto, left, right, grade, size) {
  const bell = (x) => Math.exp(-((x - grade) ** 2) / (2 * (x < grade ? left : right) ** 2)); // Eq. 9
  const peak = 1 / d3.sum(d3.range(size), bell);
  const target = d3.range(size).map((x) => peak * bell(x));
  const height = peak * Math.exp(-0.5); // of a Gaussian, one width from its peak

  function half(name, reach, end, stroke) {
    // A width that runs off the scale gets no arrowhead, which would understate it.
    const tip = grade + reach;
    const look = -0.55 < tip && tip < size - 0.45 ? { markerEnd: "arrow" } : { strokeDasharray: "2 3" };
    return [
      curve(linspace(grade, end, 100), (x) => peak * bell(x), stroke),
      line([[grade, height], [tip, height]], stroke, { strokeWidth: 1.2, ...look }),
      words(name, grade + 0.08 * Math.sign(reach), peak, { fill: stroke, textAnchor: reach < 0 ? "end" : "start", dy: -12, fontSize: 15 }),
    ];
  }
  const [below, above] = [target.slice(0, grade), target.slice(grade + 1)].map((part) => percent(d3.sum(part)));
  onto.draw(
    [bars(target, 0.5, colour("bar")), half("σℓ", -left, -0.6, BLUE), half("σr", right, size - 0.4, ORANGE)],
    `${below} below the grade, ${percent(peak)} on it, ${above} above`,
  );
}

scenes.soft_labels = ({ names }) => {
  const x = namedAxis("grade", names.map((name, grade) => `${grade}\n${name}`), 0.6);
  const label = panel("The soft label", { x, y: targetAxis, width: 430, height: 270, marginBottom: 56 });
  return {
    panels: [label],
    draw: ({ sigma_left, sigma_right, grade }) => drawLabel(label, sigma_left, sigma_right, grade, names.length),
  };
};

scenes.soft_label_head = ({ rows, widths }) => {
  const heads = d3.index(rows, (row) => row.sigma_left, (row) => row.sigma_right);
  const size = rows[0].confusion.length;
  const middle = Math.floor(size / 2);
  const label = panel(`The soft label of grade ${middle}`, { x: namedAxis("grade", d3.range(size), 0.6), y: targetAxis });
  const matrix = panel("The retrained head, on validation images", confusionAxes(size));
  const axes = { x: namedAxis("σr, above the grade", widths), y: namedAxis("σℓ, below the grade", widths) };
  const scores = (name) => widths.map((left) => widths.map((right) => heads.get(left).get(right)[name]));
  const maps = [
    panel("Mean cost of errors: darker is better", axes, scoreMap(scores("cost"), true)),
    panel("QWK: darker is better", axes, scoreMap(scores("qwk"))),
  ];

  function draw({ sigma_left, sigma_right }) {
    drawLabel(label, sigma_left, sigma_right, middle, size);
    const { confusion: counts, cost, qwk } = heads.get(sigma_left).get(sigma_right);
    const share = (part) => percent(d3.sum(counts.flatMap(part)) / d3.sum(counts.flat()));
    const [low, high] = [share((row, truth) => row.slice(0, truth)), share((row, truth) => row.slice(truth + 1))];
    matrix.draw(confusion(counts), `${low} too low, ${high} too high\nmean cost ${fixed(cost, 2)}, QWK ${fixed(qwk, 2)}`);
    for (const map of maps) map.draw(markOnMap([placeAmong(widths, sigma_right)], placeAmong(widths, sigma_left)));
  }
  const note = `Nothing is trained in this page. It reads ${rows.length} heads, one for each pair of widths, which
    capkit trained on simulated eyes with the settings of lesson 03. The notebook trains them as you go.`;
  return { panels: [label, matrix, ...maps], draw, note };
};
