// A finished model's mistakes, and whom it would refer: the scenes of capkit/explorers/clinic.py.

scenes.mistakes = ({ rows, names, split, lesions, photographs_a_cell }) => {
  const grades = d3.range(names.length);
  const cell = (truth, predicted) => rows.filter((row) => row.truth === truth && row.predicted === predicted);
  const counts = grades.map((truth) => grades.map((predicted) => cell(truth, predicted).length));
  const square = { width: 246, height: 246 };
  const matrix = panel(`The ${split} split`, confusionAxes(names.length), confusion(counts));
  const photograph = panel("The photograph", {});
  const evidence = panel(lesions ? "Lesions found" : "Signs of the worse grade", {});
  const chances = panel("Probabilities", { x: namedAxis("grade", grades, 0.6), y: axis("probability", [0, 1]) });
  const picture = (src) => [Plot.image([src], { src: () => src, frameAnchor: "middle", ...square })];

  function draw({ truth, predicted, number }) {
    const chosen = { x1: predicted - 0.5, x2: predicted + 0.5, y1: truth - 0.5, y2: truth + 0.5 };
    matrix.draw([Plot.rect([chosen], { x1: "x1", x2: "x2", y1: "y1", y2: "y2", stroke: ORANGE, strokeWidth: 3 })]);
    const found = d3.sort(cell(truth, predicted), (row) => -row.probabilities[predicted]);
    if (!found.length) {
      photograph.draw([], "No photograph is in this cell.");
      for (const each of [evidence, chances]) each.draw([]);
      return;
    }
    const place = Math.min(number, found.length);
    const row = found[place - 1];
    photograph.draw(picture(row.photograph), `${place} of ${found.length}: ${row.file.slice(-26)}`);
    evidence.draw(picture(row.evidence));
    const answer = `${percent(row.probabilities[predicted])} for grade ${predicted}`;
    chances.draw([bars(row.probabilities, 0.8, (_, grade) => gradeColour(grade))], answer);
  }
  const note = `No model runs in this page. It reads the answers that capkit recorded for ${rows.length} simulated images with
    the settings of lesson 10, and has small pictures of up to ${photographs_a_cell} in each cell, the most confident first.`;
  return { panels: [matrix, photograph, evidence, chances], draw, note, key: Object.entries(lesions ?? {}) };
};

scenes.screening = ({ rows, roc, auc, people, outcomes }) => {
  const axes = { x: axis("1 − specificity", [-0.03, 1.03]), y: axis("sensitivity", [-0.03, 1.03]) };
  const trade = panel(`ROC curve, AUC ${fixed(auc, 2)}`, axes, [
    line([[0, 0], [1, 1]], GREY, { strokeWidth: 1, strokeDasharray: "2 3" }),
    line(roc.map(([specificity, sensitivity]) => [1 - specificity, sensitivity]), BLUE),
  ]);
  const crowd = panel(`${people.toLocaleString("en")} screened people`, { x: { domain: [0, people], axis: null }, y: { axis: null, padding: 0 }, margin: 10 });
  const colours = [BLUE, ORANGE, colour("sand"), colour("bar")];
  const share = (part, rest) => (part + rest ? percent(part / (part + rest), 1) : "undefined");

  function draw({ threshold, prevalence }) {
    const referred = (ill) => d3.mean(rows.filter((row) => row.referable === ill), (row) => row.probability >= threshold);
    const [sensitivity, specificity] = [referred(true), 1 - referred(false)];
    trade.draw(
      [Plot.dot([[1 - specificity, sensitivity]], { r: 4.5, fill: "currentColor" })],
      `sensitivity ${percent(sensitivity, 1)}\nspecificity ${percent(specificity, 1)}`,
    );
    const ill = round(people * prevalence);
    const [caught, cleared] = [round(ill * sensitivity), round((people - ill) * specificity)];
    const [missed, alarmed] = [ill - caught, people - ill - cleared];
    const [ppv, npv] = [share(caught, alarmed), share(cleared, missed)];
    crowd.draw(
      [Plot.waffleX([caught, missed, alarmed, cleared], { x: (count) => count, y: null, fill: colours, multiple: 25 })],
      `${caught + alarmed} are referred, and ${caught} of them are ill:\nPPV ${ppv}\n` +
        `${cleared + missed} are sent home, and ${missed} of them are ill:\nNPV ${npv}`,
    );
  }
  const note = `No model runs in this page. It applies your threshold to the probabilities that capkit recorded for
    ${rows.length.toLocaleString("en")} simulated eyes with the settings of lesson 11.`;
  return { panels: [trade, crowd], draw, note, key: outcomes.map((name, i) => [name, colours[i], "patch"]) };
};
