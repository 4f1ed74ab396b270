// A phone shows no scroll bar, so site.css says in words that there is more to the side.
{
  const watcher = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      const wide = target.scrollWidth > target.clientWidth + 4;
      requestAnimationFrame(() => target.classList.toggle("wide", wide)); // the words resize it
    }
  });
  const boxes = "article :is(.picture, pre, .katex-display, .text_html, .pst-scrollable-table-container)";
  for (const box of document.querySelectorAll(boxes)) watcher.observe(box);
}
