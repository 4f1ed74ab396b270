// Fills each <div class="explorer" data-explorer="NAME">, from the NAME.js beside this file.
// Those are scripts and not JSON, which a page that was opened from disk may not read.
// They hold megabytes of recorded results, so each is fetched as its place nears the screen.
{
  const here = document.currentScript.src;
  const waiting = new Set(document.querySelectorAll(".explorer[data-explorer]"));
  const load = (element) => {
    if (!waiting.delete(element)) return;
    const script = document.createElement("script");
    script.src = new URL(`${element.dataset.explorer}.js`, here);
    script.onload = () => script.fill(element, here);
    document.head.append(script);
  };
  const watcher = new IntersectionObserver(
    (entries) => entries.forEach((entry) => entry.isIntersecting && load(entry.target)),
    { rootMargin: "50% 0px" },
  );
  waiting.forEach((element) => watcher.observe(element));
  // Tab would pass over controls that are not there yet.
  addEventListener("keydown", (event) => event.key === "Tab" && waiting.forEach(load));
}
