// The playground on the site, where plane.js stands in for the kernel.

function mount(element, data) {
  const runs = new Map(); // the last few, by their choices
  function train({ choices, steps }) {
    const key = JSON.stringify(choices);
    const plane = runs.get(key)?.steps <= steps ? runs.get(key) : new Plane(data, choices);
    runs.delete(key);
    runs.set(key, plane);
    if (runs.size > 4) runs.delete(runs.keys().next().value);
    return plane.advance(steps - plane.steps).snapshot();
  }
  const start = { ...data.start };
  for (const [name, value] of Object.entries(JSON.parse(element.dataset.start ?? "{}")))
    if (name in start) start[name] = value;
  const note = `This trains in your browser, on ${data.grades.length} simulated eyes, with other random numbers than the notebook’s.`;
  const run = train({ choices: start, steps: 0 });
  element.replaceChildren();
  show(element, { ...data, start, note, run }, async (question, given) => question === "train" && train(given));
}
