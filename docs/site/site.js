// A phone shows no scroll bar, so site.css says in words that there is more to the side.
{
  const watcher = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      const wide = target.scrollWidth > target.clientWidth + 4;
      requestAnimationFrame(() => target.classList.toggle("wide", wide)); // the words resize it
    }
  });
  const boxes = "article :is(pre, .katex-display, .text_html, .pst-scrollable-table-container)";
  for (const box of document.querySelectorAll(boxes)) watcher.observe(box);
}

// On a phone a figure grows where it is, about the point that was tapped. Elsewhere its link opens it.
for (const picture of document.querySelectorAll("article .picture")) {
  picture.addEventListener("click", (event) => {
    if (!matchMedia("(max-width: 540px)").matches) return;
    event.preventDefault();
    const share = event.offsetX / picture.clientWidth;
    picture.classList.toggle("enlarged");
    picture.scrollLeft = share * picture.scrollWidth - picture.clientWidth / 2;
  });
}

// The atlas's photograph opens in a tab of its own, so that the atlas stays as it was.
addEventListener("click", ({ target }) => target.matches(".atlas-photograph img") && open(target.src));

// The theme would leave a page's contents open, over the section that the reader chose.
addEventListener("hashchange", () => document.querySelector("dialog[open]")?.close());

// Explorers grow as they draw, which would push away the place that a link led to.
// So that place is held at the top of the window until the reader scrolls.
{
  const main = document.querySelector("main");
  let target, top, height;
  const hold = () => {
    target?.scrollIntoView();
    [top, height] = [target?.getBoundingClientRect().top, main.offsetHeight];
  };
  const aim = () => {
    target = document.getElementById(location.hash.slice(1));
    hold();
  };
  addEventListener("hashchange", aim);
  addEventListener("scroll", () => {
    const grew = main.offsetHeight !== height; // then the browser scrolled, and not the reader
    if (target && !grew && Math.abs(target.getBoundingClientRect().top - top) > 2) target = null;
  });
  new ResizeObserver(hold).observe(main);
  // After a reload or Back, the browser returns to where the reader was.
  if (performance.getEntriesByType("navigation")[0]?.type === "navigate") aim();
}
