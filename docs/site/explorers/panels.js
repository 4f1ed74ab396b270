// The controls and panels that every explorer is made of, drawn with Observable Plot.
//
// scenes.NAME(data) gives {panels, draw}, and may add a `key` and a `note`. As in the notebooks,
// axes are drawn once, and draw(values) replaces only what the controls change.
const scenes = {};

// The colours are in explorers.css, so that they follow the theme.
const colour = (name) => `var(--explorer-${name})`;
const [BLUE, ORANGE, GREEN, GOLD, GREY] = ["blue", "orange", "green", "gold", "grey"].map(colour);
const gradeColour = (grade) => colour(`grade-${grade}`);
const gradeNames = (names) => names.map((name, grade) => `${grade} ${name}`);

const round = (x) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x)); // as Python
const fixed = (x, places) => (round(x * 10 ** places) / 10 ** places).toFixed(places);
const percent = (x, places = 0) => `${fixed(100 * x, places)}%`;
const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
const linspace = (from, to, count) => d3.quantize(d3.interpolateNumber(from, to), count);

const axis = (label, domain, more) => ({ type: "linear", label, domain, ticks: 5, ...more });
// An axis with a name at each whole number, and `room` beyond the first and the last.
const namedAxis = (label, names, room = 0.5, more = {}) =>
  axis(label, [-room, names.length - 1 + room], {
    ticks: d3.range(names.length),
    tickFormat: (place) => `${names[place]}`,
    ...more,
  });

const line = (points, stroke, more) =>
  Plot.line(points, { stroke, strokeWidth: 2, clip: true, ...more });
const curve = (xs, f, stroke, more) => line(xs.map((x) => [x, f(x)]), stroke, more);
const words = (text, x, y, more) => Plot.text([[x, y]], { text: () => text, ...more });
const bars = (heights, width, fill) =>
  Plot.rectY(heights, { x1: (_, i) => i - width / 2, x2: (_, i) => i + width / 2, y: (h) => h, fill });

// A table of numbers on shades from 0 to 1, with a cell centred on each whole (column, row).
function table(rows, shade, format, textOptions) {
  const cells = rows.flatMap((row, y) => row.map((value, x) => ({ x, y, value, shade: shade(value, row) })));
  const box = { x1: (c) => c.x - 0.5, x2: (c) => c.x + 0.5, y1: (c) => c.y - 0.5, y2: (c) => c.y + 0.5 };
  const ink = (c) => (c.shade > 0.65 ? "white" : "black");
  return [
    Plot.rect(cells, { ...box, fill: (c) => d3.interpolateBlues(c.shade) }),
    Plot.text(cells, { x: "x", y: "y", text: (c) => format(c.value), fill: ink, ...textOptions }),
  ];
}

// Shaded by the share of the true grade, so that rare grades can be read too.
const confusion = (counts) => table(counts, (count, row) => count / Math.max(d3.sum(row), 1), String);

const confusionAxes = (size) => ({
  x: namedAxis("predicted grade", d3.range(size)),
  y: namedAxis("true grade", d3.range(size), 0.5, { reverse: true }),
});

// The best are the darkest: by rank, or one very bad corner would leave the rest all of a shade.
function scoreMap(rows, lowIsGood = false) {
  const all = rows.flat();
  const rank = (value) => all.filter((other) => (lowIsGood ? other >= value : other <= value)).length;
  return table(rows, (value) => rank(value) / all.length / 1.15, (value) => fixed(value, 2), { dy: -6 });
}

// A line through `xs` with a dot at its end, just under the numbers of the map's row `y`.
function markOnMap(xs, y) {
  const points = xs.map((x) => [x, y - 0.22]);
  return [line(points, GOLD, { strokeWidth: 3 }), Plot.dot(points.slice(-1), { r: 5, fill: GOLD, stroke: "black" })];
}

const placeAmong = (stops, value) => d3.scaleLinear(stops, d3.range(stops.length))(value);

// A titled picture with a reading below it. `options` are those of Plot.plot; without `x`, no axes.
function panel(title, options, fixedMarks = []) {
  const margins = options.x?.label ? { marginTop: 10, marginRight: 14, marginBottom: 42, marginLeft: 52 } : { margin: 2 };
  const frame = { width: 320, height: 250, ...margins, ...options };
  const labels = { labelAnchor: "center", labelArrow: "none" };
  const spines = options.x?.label ? ["left", "bottom"].map((anchor) => Plot.frame({ anchor })) : [];
  const svg = Plot.plot({
    ...frame,
    x: { ...frame.x, ...labels },
    y: { ...frame.y, ...labels },
    style: { fontSize: "13px", fontFamily: "inherit" },
    marks: [fixedMarks, spines],
  });
  const layer = d3.select(svg).attr("role", "img").append("g").node();
  const box = d3.create("div").attr("class", "explorer-panel");
  box.append("div").attr("class", "explorer-title").text(title);
  box.append(() => svg);
  const reading = box.append("div").attr("class", "explorer-reading");
  return {
    box: box.node(),
    draw(marks, text = "") {
      layer.replaceChildren(...Plot.plot({ ...frame, axis: null, marks }).querySelectorAll(":scope > :not(style)"));
      reading.text(text);
    },
    describe: (stated) => svg.setAttribute("aria-label", `${title}, at ${stated}. ${reading.text()}`),
  };
}

// A native slider or menu, whose own value is a place in the list `values`.
function addControl(row, name, { label, values, texts, start, menu }) {
  const box = row.append("label");
  box.append("span").text(label);
  const input = box.append(menu ? "select" : "input").attr("name", name).attr("aria-label", label);
  if (menu) input.selectAll().data(texts).join("option").attr("value", (_, i) => i).text(String);
  else input.attr("type", "range").attr("min", 0).attr("max", values.length - 1);
  const shown = menu ? null : box.append("span").attr("class", "explorer-value");
  input.property("value", start);
  return function read() {
    const place = input.property("value");
    if (!menu) input.attr("aria-valuetext", texts[place]);
    shown?.text(texts[place]);
    return { name, value: values[place], stated: `${label} = ${texts[place]}` };
  };
}

function mount(element, data) {
  const { panels, draw, key = [], note } = scenes[element.dataset.explorer](data);
  const root = d3.create("div");
  // First, since the lesson's words just above may be of the notebook, which does the work afresh.
  const remark = note && root.append("p").attr("class", "explorer-note").text(note);
  if (data.recorded) remark.append("strong").text("Recorded results. ").lower();
  const row = root.append("div").attr("class", "explorer-controls");
  const controls = Object.entries(data.controls).map(([name, control]) => addControl(row, name, control));
  const heading = root.append("div").attr("class", "explorer-stated");
  root.append("div").attr("class", `explorer-panels of-${panels.length}`).node().append(...panels.map((p) => p.box));
  const entries = root.append("div").attr("class", "explorer-key").selectAll().data(key).join("span");
  entries.append("i").attr("class", ([, , shape]) => shape).style("background", ([, fill]) => fill);
  entries.append("span").text(([name]) => name);

  function redraw() {
    const settings = controls.map((read) => read());
    const stated = settings.map((setting) => setting.stated).join(", ");
    draw(Object.fromEntries(settings.map(({ name, value }) => [name, value])));
    heading.text(stated);
    for (const each of panels) each.describe(stated);
  }
  row.on("input", redraw);
  redraw();
  element.replaceChildren(root.node()); // last, so that the still picture stays if anything fails
}
