// What the atlas and the playground share. They run unchanged in Jupyter and on the site.
//
// Each script defines show(element, data, ask). `ask(question, given)` returns a promise of the
// answer, which comes from the kernel in Jupyter and from the page itself on the site.

// A new last child of `parent`. Words go in as `textContent`, so that a user's names stay text.
function add(parent, tag, className = "", properties = {}) {
  const child = parent.appendChild(document.createElement(tag));
  if (className) child.className = className;
  for (const [name, value] of Object.entries(properties)) {
    if (name === "role" || name.includes("-")) child.setAttribute(name, value);
    else child[name] = value;
  }
  return child;
}
const write = (parent, tag, className, textContent) => add(parent, tag, className, { textContent });

const range = (count) => Array.from({ length: count }, (_, i) => i);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const percent = (share) => `${Math.round(100 * share)}%`;
const uniqueName = () => Math.random().toString(36).slice(2);

function softmax(scores) {
  const top = Math.max(...scores);
  const powers = scores.map((score) => Math.exp(score - top));
  const total = sum(powers);
  return powers.map((power) => power / total);
}

// CAP-WAE's Eq. 9.
const softLabel = (grade, left, right, size) =>
  softmax(range(size).map((c) => -((c - grade) ** 2) / (2 * (c < grade ? left : right) ** 2 + 1e-8)));

// The page's theme is read from its text, which is light where the page is dark.
const isDark = (element) => getComputedStyle(element).color.match(/[\d.]+/g)?.[1] > 140;

// The channels of a colour such as "#440154", which is lightened for a dark page.
function channels(colour, dark) {
  const values = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  const lift = dark ? Math.max(0, 0.42 - (values[0] + 2 * values[1]) / 1600) : 0;
  return values.map((value) => Math.round(value + lift * (255 - value)));
}
const themed = (colour, dark) => `rgb(${channels(colour, dark)})`;

// Clears a square canvas, and gives a pen that draws sharply in CSS pixels.
function penFor(canvas) {
  const side = canvas.clientWidth;
  canvas.width = canvas.height = Math.round(side * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const { color: ink, fontFamily: font } = getComputedStyle(canvas);
  const dark = isDark(canvas);
  return { pen, side, ink, font, dark, paper: dark ? "#121212" : "#ffffff" };
}

function circle(pen, x, y, radius) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
}

// The centre and half the side of a square that holds the points.
function squareAround(points) {
  const [[left, right], [bottom, top]] = [0, 1].map((d) => {
    const values = points.map((point) => point[d]);
    return [Math.min(...values), Math.max(...values)];
  });
  return [(left + right) / 2, (bottom + top) / 2, 0.56 * Math.max(right - left, top - bottom)];
}

// Calls `repaint` when the element's width or the page's theme changes. Gives a way to stop.
function watchLooks(element, repaint) {
  let looks;
  const check = () => {
    const now = `${element.clientWidth} ${getComputedStyle(element).color}`;
    if (now !== looks && element.clientWidth) requestAnimationFrame(repaint);
    looks = now;
  };
  const sizes = new ResizeObserver(check);
  sizes.observe(element);
  const timer = setInterval(check, 300); // JupyterLab, Colab and the site share no event for a theme
  return () => (sizes.disconnect(), clearInterval(timer));
}

const prefersCalm = () => matchMedia("(prefers-reduced-motion: reduce)").matches;
