// The playground: Eq. 13 as a list of switches, beside the plane that it trains.

const STEPS_A_SECOND = 50;
const REGION_CELLS = 44; // along one side, for the classifier's answers
const MEANINGS = {
  recon: "rebuild each eye from its dot",
  prior: "spread the dots like the prior",
  maoc: "gather and part the grades",
  ce: "name the grade",
  ag: "name it, and its neighbours",
  orm: "give the grade as a number",
};

// The eyes over the prior's contours and the classifier's answers. Grid lines are 1 apart.
function paintPlane(canvas, plane, [x, y, reach], small = false) {
  const side = canvas.clientWidth;
  canvas.width = canvas.height = Math.round(side * devicePixelRatio);
  if (!plane || !side) return;
  const pen = canvas.getContext("2d");
  pen.scale(canvas.width / side, canvas.width / side);
  const style = getComputedStyle(canvas);
  const named = (name) => style.getPropertyValue(`--explorer-${name}`);
  const colours = plane.data.names.map((_, grade) => named(`grade-${grade}`));
  const across = d3.scaleLinear([x - reach, x + reach], [0, side]);
  const up = d3.scaleLinear([y - reach, y + reach], [side, 0]);
  const place = ([a, b]) => [across(a), up(b)];
  const trace = (points, alpha, strokeStyle = style.color) => {
    Object.assign(pen, { strokeStyle, globalAlpha: alpha, lineWidth: Math.max(1, side / 520) });
    pen.stroke(new Path2D(d3.line()(points.map(place))));
    pen.globalAlpha = 1;
  };
  const disc = (point, radius, fill) => {
    pen.beginPath();
    pen.arc(...place(point), radius, 0, 2 * Math.PI);
    pen.fillStyle = fill;
    pen.fill();
  };

  if (plane.classifies && !small) {
    const middles = d3.range(REGION_CELLS).map((cell) => ((cell + 0.5) * side) / REGION_CELLS);
    const grid = d3.cross(middles, middles, (row, column) => [across.invert(column), up.invert(row)]);
    const inks = ["r", "g", "b"].map((channel) => colours.map((each) => d3.rgb(each)[channel]));
    const pixels = plane.classifier.forward(grid).flatMap((logits) => {
      const sharpened = softmax(logits.map((logit) => 4 * logit)); // so that borders show
      return [...inks.map((ink) => dot(sharpened, ink)), 38];
    });
    const regions = Object.assign(document.createElement("canvas"), { width: REGION_CELLS, height: REGION_CELLS });
    regions.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(pixels), REGION_CELLS), 0, 0);
    pen.drawImage(regions, 0, 0, side, side);
  }
  for (const at of d3.range(Math.ceil(x - reach), x + reach)) trace([[at, y - reach], [at, y + reach]], 0.08);
  for (const at of d3.range(Math.ceil(y - reach), y + reach)) trace([[x - reach, at], [x + reach, at]], 0.08);
  const contours = plane.contours();
  for (const contour of contours) trace(contour, 0.6);
  const clouds = plane.clouds();
  pen.setLineDash([side / 80]);
  for (const [grade, outline] of clouds) trace(outline, 1, colours[grade]);
  pen.setLineDash([]);
  const { grades } = plane.data;
  for (const n of d3.sort(d3.range(grades.length), (n) => grades[n])) // the rare ones on top
    disc(plane.latents[n], Math.max(1.4, side / 150), colours[grades[n]]);
  if (small) return;

  const size = Math.max(12, side / 38);
  Object.assign(pen, { font: `600 ${size}px ${style.fontFamily}`, textAlign: "center", textBaseline: "middle" });
  const write = (text, point) => {
    Object.assign(pen, { strokeStyle: named("paper"), lineWidth: 4, lineJoin: "round", fillStyle: style.color });
    pen.strokeText(text, ...place(point));
    pen.fillText(text, ...place(point));
  };
  if (contours.length) write(`${percent(plane.data.masses[1])} of the prior`, d3.least(contours[1], (point) => point[1]));
  if (clouds.length) write("dashed: one eye’s cloud", [x, y + 0.92 * reach]);
  const centres = [...plane.centres()];
  const room = (3.6 * size * reach) / side;
  for (const [grade, centre] of centres) {
    // Where grades run together, numbers would hide each other and the dots.
    if (centres.filter(([, [a, b]]) => Math.hypot(centre[0] - a, centre[1] - b) < room).length > 1) continue;
    disc(centre, 0.95 * size, colours[grade]);
    disc(centre, 0.75 * size, named("paper"));
    write(grade, centre);
  }
}

// The terms of the loss, in words.
function inUse(choices, { priors, switches }) {
  const prior = Object.keys(priors).find((words) => priors[words] === choices.prior);
  const widths = ` (${fixed(choices.sigma_left, 1)}, ${fixed(choices.sigma_right, 1)})`;
  const on = Object.keys(switches).filter((name) => choices[name]);
  return [
    choices.prior === "none" ? prior : `${prior} × ${+choices.weight.toPrecision(3)}`,
    ...on.map((name) => switches[name] + (name === "ag" ? widths : "")),
  ];
}

// One row for each term of Eq. 13. Gives a function that reads them all.
function addTerms(form, data, start) {
  const sliders = [];
  const addSlider = (row, name) => {
    const { values } = data.controls[name];
    const nearest = d3.minIndex(values, (value) => Math.abs(value - start[name]));
    sliders.push(addControl(row, name, { ...data.controls[name], start: nearest }));
  };
  for (const [name, meaning] of Object.entries(MEANINGS)) {
    const row = form.append("div").attr("class", "playground-term").attr("data-term", name);
    const head = row.append("div").attr("class", "playground-name");
    if (name === "prior") head.append("strong").text("prior");
    else {
      const label = head.append("label");
      label.append("input").attr("type", "checkbox").attr("name", name).property("checked", start[name]);
      label.append("strong").text(data.switches[name]);
    }
    head.append("span").attr("class", "playground-meaning").text(meaning);
    head.append("span").attr("class", "playground-value");
    if (name === "prior") {
      const group = row.append("div").attr("class", "playground-priors").attr("role", "radiogroup").attr("aria-label", "prior");
      const options = group.selectAll().data(Object.entries(data.priors)).join("label");
      options.append("input").attr("type", "radio").attr("name", "prior").attr("value", ([, value]) => value)
        .property("checked", ([, value]) => value === start.prior);
      options.append("span").text(([words]) => words);
      addSlider(row.append("div").attr("class", "explorer-controls"), "weight");
    }
    if (name === "ag") {
      const both = row.append("div").attr("class", "playground-widths");
      const column = both.append("div").attr("class", "explorer-controls");
      for (const width of ["sigma_left", "sigma_right"]) addSlider(column, width);
      const bars = both.append("div").attr("class", "playground-label").attr("role", "img").selectAll().data(data.names).join("span");
      bars.append("i").style("background", (_, grade) => gradeColour(grade));
      bars.append("small").text((_, grade) => grade);
    }
  }
  return function read() {
    const { elements } = form.node();
    const choices = { prior: elements.prior.value };
    for (const name of Object.keys(data.switches)) choices[name] = elements[name].checked;
    for (const { name, value } of sliders.map((each) => each())) choices[name] = value;
    elements.weight.disabled = choices.prior === "none";
    elements.sigma_left.disabled = elements.sigma_right.disabled = !choices.ag;
    const middle = Math.floor(data.names.length / 2);
    const shares = softLabel(middle, choices.sigma_left, choices.sigma_right, data.names.length);
    form.select(".playground-label").attr("aria-label", `The soft label for grade ${middle}: ${shares.map((share) => percent(share)).join(", ")}`)
      .selectAll("i").style("height", (_, grade) => `${2.6 * shares[grade]}em`);
    form.selectAll(".playground-term").classed("is-off", function () {
      return [false, "none"].includes(choices[this.dataset.term]);
    });
    return choices;
  };
}

function mountPlayground(element, data) {
  const last = data.rates.length;
  const root = d3.create("div").attr("class", "playground");
  root.append("p").attr("class", "explorer-note").text(
    `This trains in your browser, on ${data.grades.length} simulated eyes. Each dot is one eye, and each tint is ` +
      "where the classifier gives that grade. Every change starts again from the same random numbers, " +
      "which are not the notebook’s.",
  );
  const stage = root.append("div").attr("class", "playground-stage");
  const bar = stage.append("div").attr("class", "playground-bar");
  const canvas = stage.append("canvas").attr("role", "img").node();
  const reading = stage.append("div").attr("class", "explorer-reading");
  const entries = stage.append("div").attr("class", "explorer-key").selectAll().data(gradeNames(data.names)).join("span");
  entries.append("i").attr("class", "dot").style("background", (_, grade) => gradeColour(grade));
  entries.append("span").text(String);
  const form = root.append("form").attr("class", "playground-loss").on("submit", (event) => event.preventDefault());
  form.append("div").attr("class", "playground-heading").text("The loss (Eq. 13), on one batch");
  const read = addTerms(form, data, { ...data.start, ...JSON.parse(element.dataset.start ?? "{}") });
  const aside = root.append("div").attr("class", "playground-before");
  const earlier = aside.append("canvas").attr("aria-hidden", true).node();
  const difference = aside.append("div").attr("class", "playground-difference");
  const spoken = root.append("div").attr("class", "playground-spoken").attr("role", "status");

  let plane = new Plane(data, read());
  let [before, view, frame, clock] = [null, plane.view(), null, 0];

  function draw() {
    view = d3.interpolate(view, plane.view())(frame ? 0.25 : 1);
    paintPlane(canvas, plane, view);
    const found = plane.readings();
    const lines = [
      `grade explains ${percent(found.explained)} of the variance`,
      plane.choices.recon ? `reconstruction error ${fixed(found.error, 2)}` : "",
      plane.classifies ? `graded too low ${percent(found.too_low)}, too high ${percent(found.too_high)}` : "",
    ].filter(Boolean);
    reading.text(lines.join("\n"));
    counter.text(`step ${plane.steps} of ${last}`).style("--done", percent(plane.steps / last));
    play.text(frame ? "Pause" : "Play");
    form.selectAll(".playground-value").text(function () {
      const name = this.closest("[data-term]").dataset.term;
      const value = name === "prior" ? (plane.terms.mmd ?? plane.terms.kl) : plane.terms[name];
      const isDue = name === "prior" && plane.choices.prior === "aggd" && !plane.prior;
      return isDue ? `from step ${data.fittingStep}` : (value?.toFixed(2) ?? "");
    });
    const stated = `${inUse(plane.choices, data).join(", ")}. Step ${plane.steps}: ${lines.join("; ")}.`;
    canvas.setAttribute("aria-label", `The latent plane under ${stated}`);
    if (!frame) spoken.text(stated);
  }

  function drawBefore() {
    paintPlane(earlier, before, before?.view() ?? [], true);
    if (!before) return difference.text("Change a setting, and this run stays here to compare with.");
    const [old, now] = [before, plane].map((each) => inUse(each.choices, data));
    const had = old.filter((part) => !now.includes(part));
    const lacked = now.filter((part) => !old.includes(part)).map((part) => `no ${part}`);
    const words = (had.length ? had : lacked).join(", ") || "the same";
    difference.text(`\n${words}\ngrade explains ${percent(before.readings().explained)}`);
    difference.append("strong").text("The run before").lower();
  }

  function pause() {
    cancelAnimationFrame(frame);
    frame = null;
  }

  function start() {
    pause();
    clock = performance.now();
    frame = requestAnimationFrame(function next() {
      // A slow machine draws fewer pictures. A tab that was hidden goes on from where it was.
      const due = Math.floor(((performance.now() - clock) * STEPS_A_SECOND) / 1000);
      clock += (1000 * due) / STEPS_A_SECOND;
      plane.advance(Math.min(due, 10));
      frame = plane.steps < last ? requestAnimationFrame(next) : null;
      draw();
    });
    draw();
  }

  const restart = () => (plane = new Plane(data, read()));
  const button = (words, action) => bar.append("button").attr("type", "button").text(words).on("click", action);
  const play = button("Play", () => {
    if (frame) return pause(), draw();
    if (plane.steps === last) restart();
    start();
  });
  button("Step", () => {
    pause();
    (plane.steps === last ? restart() : plane).advance(1);
    draw();
  });
  button("Reset", () => (pause(), restart(), draw()));
  const counter = bar.append("span").attr("class", "playground-counter");

  const isCalm = matchMedia("(prefers-reduced-motion: reduce)").matches;
  const begin = () => (isCalm ? (plane.advance(last), draw()) : start());
  form.on("input", () => {
    pause();
    if (plane.steps === last) before = plane;
    restart();
    drawBefore();
    begin();
  });

  element.replaceChildren(root.node());
  const repaint = () => (draw(), drawBefore());
  repaint();
  new ResizeObserver(repaint).observe(canvas);
  new MutationObserver(repaint).observe(document.documentElement, { attributeFilter: ["data-theme"] });
  // It first trains when the reader can see it, unless they have already taken the controls.
  const watcher = new IntersectionObserver(
    (entries) => entries.some((entry) => entry.isIntersecting) && (watcher.disconnect(), begin()),
    { threshold: 0.6 },
  );
  watcher.observe(canvas);
  root.on("click input", () => watcher.disconnect());
}
