// The prior, MMD and MAOC: the scenes of capkit/explorers/latents.py.

const squaredDistance = (a, b) => (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2;

// CAP-WAE Eq. 7, as in capkit.AGGD.
function aggd({ loc, shape, left, right }) {
  const energy = (u) => (Math.abs(u - loc) / (u < loc ? left : right)) ** shape;
  const beyond = (u) => (1 - jStat.lowRegGamma(1 / shape, energy(u))) / (left + right);
  const logPeak = Math.log(shape / (left + right)) - jStat.gammaln(1 / shape);
  const moment = (order) =>
    ((right ** (order + 1) + (-1) ** order * left ** (order + 1)) / (left + right)) *
    Math.exp(jStat.gammaln((order + 1) / shape) - jStat.gammaln(1 / shape));
  const [first, second, third] = [1, 2, 3].map(moment);
  return {
    logDensity: (u) => logPeak - energy(u),
    cdf: (u) => (u < loc ? left * beyond(u) : 1 - right * beyond(u)),
    peak: Math.exp(logPeak),
    mean: loc + first,
    skew: (third - 3 * first * second + 2 * first ** 3) / (second - first ** 2) ** 1.5,
  };
}

scenes.aggd = ({ levels }) => {
  const [edge, top] = [8, 1];
  const [grid, bins] = [linspace(-edge, edge, 321), d3.pairs(linspace(-edge, edge, 81))];
  const x = axis("u", [-edge, edge], { ticks: linspace(-edge, edge, 5) });
  const normal = (u) => jStat.normal.pdf(u, 0, 1);
  const thin = { strokeWidth: 1.2 };
  const plain = panel("Density and 2,000 draws", { x, y: axis("density", [0, top]) }, [curve(grid, normal, GREY, thin)]);
  const tails = panel("The tails", { x, y: axis("log density", [-10, 1]) }, [curve(grid, (u) => Math.log(normal(u)), GREY, thin)]);

  function draw(values) {
    const { logDensity, cdf, peak, mean, skew } = aggd(values);
    // The same draws under every setting, so that the bars move and do not flicker.
    const below = (u) => d3.bisectLeft(levels, cdf(u)) / levels.length;
    const height = ([from, to]) => Math.min((below(to) - below(from)) / (to - from), top);
    const outside = Math.abs(mean) >= edge;
    const meanLine = () => Plot.ruleX(outside ? [] : [mean], { stroke: ORANGE });
    const marks = [
      Plot.rectY(bins, { x1: "0", x2: "1", y: height, fill: BLUE, fillOpacity: 0.25, shapeRendering: "crispEdges" }),
      curve(grid, (u) => Math.exp(logDensity(u)), BLUE),
      meanLine(),
    ];
    // A frame that held every setting would leave the usual ones tiny.
    if (peak > top) {
      marks.push(words(`↑ peak ${fixed(peak, 2)}`, values.loc + 0.5, 0.96 * top, { fill: BLUE, textAnchor: "start" }));
    }
    if (outside) {
      const [text, textAnchor] = mean > 0 ? [`mean ${fixed(mean, 1)} →`, "end"] : [`← mean ${fixed(mean, 1)}`, "start"];
      marks.push(words(text, Math.sign(mean) * (edge - 0.2), top / 2, { fill: ORANGE, textAnchor }));
    }
    plain.draw(marks, `mean ${fixed(mean, 2)}\nskew ${fixed(skew, 2)}`);
    tails.draw([curve(grid, logDensity, BLUE), meanLine()]);
  }
  return { panels: [plain, tails], draw, key: [["AGGD", BLUE], ["its mean", ORANGE], ["standard normal", GREY]] };
};

scenes.mmd = ({ base, prior, scales }) => {
  const plane = panel("Witness function", { x: axis("z 1", [-8, 8]), y: axis("z 2", [-5.2, 5.2]) });
  const profile = panel("Kernel", { x: axis("distance", [0, 8]), y: axis("k(distance) / k(0)", [0, 1.05]) });
  const [columns, rows] = [35, 22];
  const grid = d3.cross(linspace(5, -5, rows), linspace(-8, 8, columns), (y, x) => [x, y]);
  const [tooFew, tooMany] = ["#3399d199", "#ed7d2999"]; // half clear, so that either theme shows through

  function draw({ shift, spread, kernel, bandwidth }) {
    const latents = base.map(([x, y]) => [x * spread + shift, y * spread]);
    function k(squared) {
      const ratio = squared / bandwidth ** 2;
      return kernel === "rbf" ? Math.exp(-ratio / 2) : scales.reduce((sum, s) => sum + s / (s + ratio), 0);
    }
    const near = (point, cloud) => cloud.reduce((sum, other) => sum + k(squaredDistance(point, other)), 0) / cloud.length;
    const between = (a, b) => d3.mean(a, (point) => near(point, b));
    const within = (a) => (between(a, a) * a.length - k(0)) / (a.length - 1); // without each point and itself
    const gaps = grid.map((point) => (near(point, latents) - near(point, prior)) / k(0));
    const shades = {
      fill: gaps.map((gap) => (gap < 0 ? tooFew : tooMany)),
      fillOpacity: { value: gaps.map((gap) => Math.min(Math.abs(gap) / 0.25, 1)), scale: null },
    };
    const cloud = (points, fill) => Plot.dot(points, { r: 2.5, fill, stroke: colour("paper"), strokeWidth: 0.5 });
    plane.draw(
      [Plot.raster(gaps, { ...shades, width: columns, height: rows, x1: -8, x2: 8, y1: 5, y2: -5 }), cloud(prior, BLUE), cloud(latents, ORANGE)],
      `MMD² ${fixed(within(latents) + within(prior) - 2 * between(latents, prior), 3)}`, // Eq. 6
    );
    profile.draw([curve(linspace(0, 8, 160), (distance) => k(distance ** 2) / k(0), "currentColor")]);
  }
  const key = [
    ["latents", ORANGE, "dot"],
    ["prior draws", BLUE, "dot"],
    ["too many latents", tooMany, "patch"],
    ["too few latents", tooFew, "patch"],
  ];
  return { panels: [plane, profile], draw, key };
};

scenes.maoc = ({ names, clusters, steps, rate }) => {
  const [size, count] = [clusters.length, clusters[0].length];
  const meanOf = (points) => [0, 1].map((i) => d3.mean(points, (point) => point[i]));
  const angleOf = ([x, y]) => Math.atan2(y, x); // on a plane, a cosine is that of two angles' difference
  const excess = (a, b, margin) => (a === b ? 0 : Math.max(Math.cos(angleOf(a) - angleOf(b)) - margin, 0));
  const pairs = size * (size - 1);

  // Gradient descent on Eq. 12. Orthogonality moves each cluster whole, at right angles to its
  // ray, and compactness shrinks it by one factor at each step.
  function descend(margin, weight) {
    const first = clusters.map(meanOf);
    let prototypes = first;
    for (let step = 0; step < steps; step++) {
      prototypes = prototypes.map((a, _, all) => {
        const slope = d3.sum(all, (b) => 4 * excess(a, b, margin) * Math.sin(angleOf(b) - angleOf(a))) / pairs;
        const turn = (rate * slope) / count / squaredDistance(a, [0, 0]);
        return [a[0] + turn * a[1], a[1] - turn * a[0]];
      });
    }
    const shrunk = (1 - (2 * rate * weight) / (size * count)) ** steps;
    return clusters.map((points, g) => points.map((z) => z.map((x, i) => prototypes[g][i] + shrunk * (x - first[g][i]))));
  }

  function reading(groups, margin) {
    const means = groups.map(meanOf);
    const apart = d3.sum(d3.cross(means, means, (a, b) => excess(a, b, margin) ** 2)) / pairs;
    const spread = d3.mean(groups.flatMap((points, g) => points.map((z) => squaredDistance(z, means[g]))));
    return `orthogonality ${fixed(apart, 3)}, compactness ${fixed(spread, 4)}`;
  }

  const scatter = (groups) =>
    groups.map((points, g) => [line([[0, 0], meanOf(points)], gradeColour(g)), Plot.dot(points, { r: 2.2, fill: gradeColour(g) })]);
  const frame = { x: axis("z 1", [-0.72, 0.72]), y: axis("z 2", [-0.68, 0.76]), height: 306 }; // a square
  const before = panel("Before", frame, scatter(clusters));
  const after = panel(`After ${steps} steps of gradient descent`, frame);

  function draw({ margin, compactness_weight }) {
    const moved = descend(margin, compactness_weight);
    before.draw([], reading(clusters, margin));
    after.draw(scatter(moved), reading(moved, margin));
  }
  return { panels: [before, after], draw, key: gradeNames(names).map((name, g) => [name, gradeColour(g), "dot"]) };
};
