// The atlas: a map of each model's latent space, and a card for the eye under the pointer.

const VIEWS = { pca: "PCA", tsne: "t-SNE" };
const COLOURINGS = {
  grade: ["true grade", ""],
  predicted: ["predicted grade", ""],
  error: ["error", "Too low means that the model predicts a milder grade than the true one."],
  difficulty: ["difficulty, pₜ", "pₜ is the probability given to the true grade. DAW calls an image hard when pₜ is low."],
  lean: ["lean of the soft label", "σr is the soft label’s width towards higher grades, and σℓ towards lower ones. The two end grades use only one of them."],
};
const GROUPS = { all: "all", train: "training", held: "held out" };
const SPLITS = { train: "training set", validation: "validation set", test: "test set", held: "held out" };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const UNKNOWN = "#a0a0a0";
const BATCH = 8; // photographs in one question, few enough that the shown eye does not wait long
const MOST_PRELOADED = 1000;
const REACH = 28; // in pixels: how near to a dot the pointer must be

function show(element, data, ask) {
  const state = { group: "all", level: null, pointed: null, kept: null, ...data.start };
  const root = add(element, "div", "capkit atlas");
  root.dataset.maps = data.shown.length;
  if (data.note) write(root, "p", "capkit-note", data.note);
  const bar = add(root, "div", "atlas-bar");
  const body = add(root, "div", "atlas-body");
  const stage = add(body, "div", "atlas-stage");
  const row = add(stage, "div", "atlas-maps");
  const keys = add(stage, "div", "atlas-keys");
  const card = eyeCard(add(body, "div", "atlas-card"), data, ask);
  const hint = add(body, "p", "capkit-note atlas-hint", { role: "status" });
  const maps = data.shown.map(addMap);
  const current = () => state.pointed ?? state.kept;

  addChoice(bar, "View", VIEWS, state.view, (view) => change({ view }));
  const menu = add(write(bar, "label", "", "Colour"), "select", "", { name: "colour", "aria-label": "Colour" });
  for (const [value, [textContent]] of Object.entries(COLOURINGS))
    if (data.models.some((model) => model.colourings[value])) add(menu, "option", "", { value, textContent });
  if (![...menu.options].some((option) => option.value === state.colour)) state.colour = menu.options[0].value;
  menu.value = state.colour;
  menu.onchange = () => change({ colour: menu.value, level: null });
  const hasBothGroups = data.models.some(({ splits }) => splits.includes("train") && splits.some((split) => split !== "train"));
  if (hasBothGroups) addChoice(bar, "Images", GROUPS, state.group, (group) => ((state.group = group), repaint()));
  const priorLabel = add(bar, "label", "", { hidden: !data.models.some((model) => model.prior) });
  const prior = add(priorLabel, "input", "", { type: "checkbox", name: "prior", checked: state.prior });
  priorLabel.append("Draws from the prior");
  prior.onchange = () => change({ prior: prior.checked });

  function addMap(number) {
    const map = { number, places: [], visible: [] };
    Object.defineProperty(map, "model", { get: () => data.models[map.number] });
    const box = add(row, "div", "atlas-map");
    if (data.models.length > data.shown.length) {
      const titles = add(box, "select", "atlas-title", { "aria-label": "Model" });
      data.models.forEach((model, value) => add(titles, "option", "", { value, textContent: model.title }));
      titles.value = number;
      titles.onchange = () => ((map.number = +titles.value), repaint(true));
    } else write(box, "div", "atlas-title", map.model.title);
    map.frame = add(box, "div", "atlas-frame", { tabIndex: 0, role: "application" });
    map.canvas = add(map.frame, "canvas");
    map.rings = { kept: add(map.frame, "i", "atlas-ring is-kept"), pointed: add(map.frame, "i", "atlas-ring") };
    map.caption = add(box, "div", "atlas-caption");

    // The visible eyes in order of `cost`, which is given each one's offset from `origin`.
    const ranked = ([x, y], cost = Math.hypot) =>
      map.visible.map((eye) => [cost(map.places[eye][0] - x, map.places[eye][1] - y), eye]).sort((a, b) => a[0] - b[0]);
    const pointAt = (event) => {
      const { left, top } = map.canvas.getBoundingClientRect();
      const near = ranked([event.clientX - left, event.clientY - top]);
      point(near[0]?.[0] < REACH ? near[0][1] : null, near);
    };
    map.frame.onpointermove = pointAt;
    map.frame.onpointerleave = map.frame.onblur = () => point(null);
    map.frame.onclick = (event) => (pointAt(event), keep());
    map.frame.onkeydown = (event) => {
      const [direction, middle] = [ARROWS[event.key], map.canvas.clientWidth / 2];
      const from = map.places[current()];
      if (direction) {
        // The nearest dot that lies ahead, where a step to the side counts double.
        const ahead = (dx, dy) => {
          const [along, aside] = [dx * direction[0] + dy * direction[1], dx * direction[1] - dy * direction[0]];
          return along > 0 ? Math.hypot(along, 2 * aside) : Infinity;
        };
        const near = from ? ranked(from, ahead) : ranked([middle, middle]);
        if (near[0]?.[0] < Infinity) point(near[0][1], near);
      } else if (["PageDown", "PageUp"].includes(event.key)) {
        const place = map.visible.indexOf(current()) + (event.key === "PageDown" ? 1 : -1);
        point(map.visible.at(place % map.visible.length) ?? null);
      } else if (["Enter", " "].includes(event.key)) keep();
      else if (event.key === "Escape") (state.kept = null), point(null);
      else return;
      event.preventDefault();
      event.stopPropagation();
    };
    return map;
  }

  function point(eye, near = []) {
    const isNew = eye !== state.pointed || eye === null;
    state.pointed = eye;
    if (isNew) mark();
    card.expect(near.slice(0, 24).map(([, each]) => each));
  }

  function keep() {
    state.kept = state.pointed === state.kept ? null : state.pointed;
    mark();
  }

  function mark() {
    for (const { rings, places } of maps)
      for (const [name, ring] of Object.entries(rings)) {
        const place = places[state[name]];
        ring.hidden = !place;
        if (place) ring.style.translate = `${place[0]}px ${place[1]}px`;
      }
    card.show(current(), maps.map((map) => map.number), current() === state.kept);
  }

  // The kernel keeps the saved picture in step, and computes t-SNE when it is first wanted.
  async function change(changes) {
    Object.assign(state, changes);
    repaint(true);
    const { view, colour } = state;
    try {
      const points = await ask("choose", { view, colour, prior: state.prior });
      const isNew = !data.models[0].points[view];
      points.forEach((each, number) => (data.models[number].points[view] = each));
      if (isNew) repaint(true);
    } catch (error) {
      hint.textContent = error.message;
    }
  }

  let frame;
  function repaint(glide) {
    const moves = maps.map((map) => [map.places, layOut(map, state)]);
    const started = performance.now();
    cancelAnimationFrame(frame);
    (function step() {
      const time = glide === true && !prefersCalm() ? Math.min(1, (performance.now() - started) / 450) : 1;
      const share = 1 - (1 - time) ** 3;
      maps.forEach((map, k) => {
        const [from, to] = moves[k];
        map.places = to.map((place, eye) => place.map((x, d) => x + (1 - share) * ((from[eye]?.[d] ?? x) - x)));
        paintMap(map, state);
      });
      mark();
      if (time < 1) frame = requestAnimationFrame(step);
    })();
    prior.disabled = state.view !== "pca";
    drawKeys();
    const keyboard = "The arrow keys move between the dots too.";
    const ticks = maps.some(({ model }) => model.colourings.grade) ? "A tick marks the true grade." : "";
    const crosses = state.prior && state.view === "pca" ? "Orange crosses are draws from the prior." : "";
    const marks = hasBothGroups ? "Large dots are held-out images, and small ones are training images." : "";
    const warning = state.view === "tsne" ? "t-SNE keeps neighbours together, but its distances and cluster sizes mean little." : "";
    hint.textContent = [COLOURINGS[state.colour][1], warning, crosses, marks, ticks, keyboard].filter(Boolean).join(" ");
  }

  // One key for each distinct scale. A click on an entry shows only its dots.
  function drawKeys() {
    const scales = maps.map((map) => JSON.stringify(colouringOf(map.model, state.colour)?.key ?? []));
    if (keys.dataset.scales !== `${scales}`) {
      keys.dataset.scales = scales;
      keys.replaceChildren();
      for (const scale of new Set(scales)) {
        const key = add(keys, "div", "capkit-key");
        JSON.parse(scale).forEach(([name, colour], level) => {
          const entry = add(key, "button", "", { type: "button", title: "Show only these", value: level });
          add(entry, "i", "", { "data-colour": colour });
          entry.append(name);
          entry.onclick = () => ((state.level = state.level === level ? null : level), repaint());
        });
      }
    }
    keys.classList.toggle("is-filtered", state.level !== null);
    for (const entry of keys.querySelectorAll("button")) {
      entry.setAttribute("aria-pressed", +entry.value === state.level);
      entry.firstChild.style.background = themed(entry.firstChild.dataset.colour, isDark(root));
    }
  }

  repaint();
  return watchLooks(root, repaint);
}

// Each eye's level, and a name and a colour for each level. A model may lack a colouring.
function colouringOf(model, name) {
  const [levels, names, colours] = model.colourings[name] ?? [];
  return levels && { levels, key: names.map((each, level) => [each, colours[level]]) };
}

function addChoice(parent, title, options, chosen, onChange) {
  const group = add(parent, "div", "atlas-choice", { role: "radiogroup", "aria-label": title });
  write(group, "span", "", title);
  const name = uniqueName();
  for (const [value, words] of Object.entries(options)) {
    const label = add(group, "label");
    add(label, "input", "", { type: "radio", name, value, checked: value === chosen, onchange: () => onChange(value) });
    label.append(words);
  }
}

// Decides which eyes a map shows, and gives each eye's place in pixels. Both axes have one scale.
function layOut(map, { view, colour, prior, group, level }) {
  const { model } = map;
  const points = model.points[view] ?? model.points.pca;
  const draws = (view === "pca" && prior && model.prior) || [];
  const [x, y, reach] = squareAround([...points, ...draws]);
  const half = map.canvas.clientWidth / 2;
  const place = ([a, b]) => [half * (1 + (a - x) / (reach || 1)), half * (1 - (b - y) / (reach || 1))];
  const colouring = colouringOf(model, colour);
  map.draws = draws.map(place);
  map.visible = range(points.length).filter(
    (eye) =>
      (group === "all" || (group === "train") === (model.splits[eye] === "train")) &&
      (level === null || !colouring || colouring.levels[eye] === level),
  );
  const lines = [view === "pca" ? `PCA, with ${percent(model.explained)} of the variance` : "t-SNE"];
  if (!model.points[view]) lines[0] = "Computing t-SNE… This is still PCA.";
  if (view === "pca" && prior && !draws.length) lines.push("This model has no prior.");
  if (!colouring) lines.push("This model has no soft labels.");
  map.caption.textContent = lines.join("\n");
  const help = "The arrow keys move between images, and Enter keeps one.";
  map.frame.setAttribute("aria-label", `The latent space of ${model.title}, with ${map.visible.length} images. ${help}`);
  return points.map(place);
}

function paintMap({ canvas, model, places, visible, draws }, { colour }) {
  const { pen, side, ink, dark, paper } = penFor(canvas);
  const { key = [], levels = [] } = colouringOf(model, colour) ?? {};
  const colours = key.map(([, each]) => themed(each, dark));
  const radius = Math.max(1.6, Math.min(6, side / 80, (0.27 * side) / Math.sqrt(places.length)));
  Object.assign(pen, { fillStyle: ink, globalAlpha: 0.07 });
  if (visible.length < places.length) for (const place of places) circle(pen, ...place, 0.6 * radius), pen.fill();
  for (const isTraining of [true, false]) {
    Object.assign(pen, { globalAlpha: isTraining ? 0.6 : 1, strokeStyle: paper, lineWidth: radius / 5 });
    for (const eye of visible) {
      if ((model.splits[eye] === "train") !== isTraining) continue;
      pen.fillStyle = colours[levels[eye]] ?? UNKNOWN;
      circle(pen, ...places[eye], isTraining ? 0.6 * radius : radius);
      pen.fill();
      if (!isTraining) pen.stroke();
    }
  }
  Object.assign(pen, { strokeStyle: dark ? "#ff8a5c" : "#c2410c", globalAlpha: 0.55, lineWidth: 1 });
  const arm = Math.max(1.5, side / 190);
  for (const [x, y] of draws) pen.stroke(new Path2D(`M${x - arm},${y}h${2 * arm}M${x},${y - arm}v${2 * arm}`));
}

// One eye: its photograph, and what each model makes of it.
//
// The shown eye's pictures are asked for first, then the photographs around the pointer, and then,
// once the card has been seen, all the others. None is part of the widget's state, so none is saved.
function eyeCard(card, data, ask) {
  const heading = add(card, "div", "atlas-heading", { "aria-live": "polite" });
  const photograph = add(card, "figure", "atlas-photograph", { hidden: !data.photographs });
  const answers = add(card, "div", "atlas-answers");
  const pictures = new Map(); // by "eye/model", where a photograph has no model
  const [asked, busy] = [new Set(), new Set()];
  let [shown, figures, expected, preloaded] = [null, new Map(), [], []];

  function fill() {
    for (const [key, figure] of figures) {
      const found = pictures.get(key);
      if (found instanceof Image) found.parentNode === figure || figure.replaceChildren(found);
      else figure.textContent = found ?? "Loading…";
    }
  }

  async function load(eyes, model) {
    const sources = await ask("pictures", { eyes, model });
    const kind = model === null ? "The photograph" : "The reconstruction of";
    const images = eyes.map((eye, k) => Object.assign(new Image(), { alt: `${kind} ${data.eyes[eye]}`, src: sources[k] }));
    await Promise.all(images.map((image) => image.decode()));
    eyes.forEach((eye, k) => pictures.set(`${eye}/${model ?? ""}`, images[k]));
  }

  // Two queues, each with one question at a time. The second waits while the first has work.
  async function fetchPictures() {
    if (!data.photographs) return;
    const key = [...figures.keys()].find((each) => !pictures.has(each));
    const queue = key ? "shown" : "others";
    if (busy.has(queue)) return;
    const missing = (eye) => !asked.has(eye) && !pictures.has(`${eye}/`);
    const eyes = key ? [] : [...new Set([...expected, ...preloaded])].filter(missing).slice(0, BATCH);
    card.dataset.loading = Boolean(key || eyes.length);
    if (!key && !(eyes.length && card.isConnected)) return;
    busy.add(queue);
    if (key) {
      const [eye, model] = key.split("/").map((part) => (part ? +part : null));
      await load([eye], model).catch((error) => pictures.set(key, `No picture. ${error.message}`));
    } else {
      eyes.forEach((eye) => asked.add(eye));
      await load(eyes, null).catch(() => {}); // the fault is shown if its eye is pointed at
    }
    busy.delete(queue);
    fill();
    fetchPictures();
  }

  // The site's photographs are files, which are quick to fetch and may cost a phone's data.
  const watcher = new IntersectionObserver((entries) => {
    if (data.recorded || !entries.some((entry) => entry.isIntersecting)) return;
    preloaded = range(Math.min(data.eyes.length, MOST_PRELOADED));
    watcher.disconnect();
    fetchPictures();
  });
  watcher.observe(card);

  function addAnswer(number, eye) {
    const model = data.models[number];
    const [chances, sigma] = [model.probabilities[eye], model.sigma?.[eye]];
    const [truth, predicted] = ["grade", "predicted"].map((name) => colouringOf(model, name)?.levels[eye] ?? -1);
    const box = add(answers, "div", "atlas-answer");
    if (data.shown.length > 1) write(box, "strong", "", model.title);
    const miss = predicted - truth;
    const verdict = truth < 0 ? "" : miss ? `, ${Math.abs(miss)} too ${miss < 0 ? "low" : "high"}` : ", correct";
    write(box, "div", "atlas-verdict", [SPLITS[model.splits[eye]], verdict].join("").replace(/^, /, ""));
    const label = sigma && truth >= 0 && softLabel(truth, ...sigma, chances.length);
    const table = add(box, "div", "atlas-chances");
    colouringOf(model, "predicted").key.forEach(([name, colour], grade) => {
      write(table, "span", grade === truth ? "atlas-name is-true" : "atlas-name", name).title = name;
      const track = add(table, "span", "atlas-track");
      Object.assign(add(track, "i").style, { width: `${100 * chances[grade]}%`, background: themed(colour, isDark(card)) });
      if (label) add(track, "b").style.left = `${100 * label[grade]}%`;
      write(table, "span", "atlas-chance", chances[grade].toFixed(2));
    });
    if (sigma) write(box, "div", "atlas-widths", `${label ? "┃ " : ""}soft label: σℓ ${sigma[0].toFixed(2)}, σr ${sigma[1].toFixed(2)}`);
    if (!model.decodes) return;
    const rebuilt = add(box, "div", "atlas-rebuilt");
    figures.set(`${eye}/${number}`, add(rebuilt, "figure"));
    write(rebuilt, "span", "", "What the decoder reconstructs from this image’s latent vector");
  }

  return {
    expect: (eyes) => ((expected = eyes), fetchPictures()),
    show(eye, numbers, isKept) {
      const now = `${[eye, numbers, isKept, isDark(card)]}`;
      if (now === shown) return;
      shown = now;
      card.dataset.eye = eye ?? "";
      heading.replaceChildren();
      const path = data.eyes[eye]?.split(/[\\/]/) ?? ["Point at a dot"];
      heading.title = path.join("/");
      write(heading, "strong", "", path.pop());
      write(heading, "span", isKept && eye !== null ? "is-kept" : "", eye === null ? "A click keeps it." : isKept ? "kept" : path.join("/"));
      answers.replaceChildren();
      photograph.replaceChildren();
      figures = new Map(data.photographs ? [[`${eye}/`, photograph]] : []);
      // With no eye, the first one's answers are laid out unseen, so that the page never jumps.
      for (const number of numbers) addAnswer(number, eye ?? 0);
      if (eye === null) figures.clear();
      fill();
      fetchPictures();
    },
  };
}
