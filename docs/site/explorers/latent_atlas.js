// The atlas on the site, where recorded maps and files of photographs stand in for the kernel.

function mount(element, data) {
  const start = { ...data.start, ...JSON.parse(element.dataset.start ?? "{}") };
  const answers = {
    choose: ({ view }) => data.models.map((model) => model.points[view]),
    pictures: ({ eyes }) => eyes.map((eye) => new URL(`eyes/${data.eyes[eye]}.webp`, here).href),
  };
  element.replaceChildren();
  const note = write(element, "p", "explorer-note", data.about);
  note.prepend(write(note, "strong", "", "Recorded results. "));
  show(element, { ...data, start, recorded: true }, async (question, given) => answers[question](given));
  if (!data.photographs) return;
  const credit = add(element, "p", "explorer-note");
  const link = (textContent, href) => add(credit, "a", "", { textContent, href });
  credit.append("The photographs and their grades are from ", link("IDRiD", "https://doi.org/10.21227/H25W98"));
  credit.append(" (Porwal et al. 2018), under ", link("CC BY 4.0", "https://creativecommons.org/licenses/by/4.0/"));
  credit.append(". The photographs were cropped and reduced.");
}
