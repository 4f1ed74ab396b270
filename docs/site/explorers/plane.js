// capkit.explorers.plane's network and training step, with the gradients written out.
// tests/site/test_playground.py gives both the same random numbers, and compares their steps.
// A batch is an array of rows. `softmax` and `softLabel` are in capkit/explorers/browser/common.js.

const CIRCLE = d3.range(97).map((step) => (Math.PI * step) / 48).map((angle) => [Math.cos(angle), Math.sin(angle)]);
const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
const zeros = (size) => new Float64Array(size);
const dot = (a, b) => a.reduce((sum, x, i) => sum + x * b[i], 0);
const centreOf = (points) => [0, 1].map((d) => d3.mean(points, (point) => point[d]));

// Everything random in a run, so that one seed gives one run.
function chanceOf(seed) {
  const uniform = d3.randomLcg(seed);
  const normal = d3.randomNormal.source(uniform)();
  const many = (size, draw) => Array.from({ length: size }, draw);
  return {
    weights: (name, size, bound) => many(size, () => bound * (2 * uniform() - 1)),
    rows: (count, batch) => d3.shuffler(uniform)(d3.range(count)).slice(0, batch),
    kept: (count, width, share) => many(count, () => many(width, () => uniform() < share)),
    noise: (count) => many(count, () => [normal(), normal()]),
    draws(count, { loc, shape, left, right }) {
      const energy = d3.randomGamma.source(uniform)(1 / shape);
      const side = (d) => (uniform() < left[d] / (left[d] + right[d]) ? -left[d] : right[d]);
      return many(count, () => [0, 1].map((d) => loc[d] + side(d) * energy() ** (1 / shape)));
    },
  };
}

function parameter(values) {
  const size = values.length;
  return { values: Float64Array.from(values), gradient: zeros(size), first: zeros(size), second: zeros(size) };
}

// Two linear layers with a ReLU between. `backward` takes the gradient at the last outputs.
class Perceptron {
  constructor(names, sizes, chance) {
    this.layers = names.map((name, k) => {
      const [inputs, outputs] = sizes.slice(k);
      const drawn = (part, size) => parameter(chance.weights(`${name}.${part}`, size, inputs ** -0.5));
      return { inputs, outputs, weight: drawn("weight", inputs * outputs), bias: drawn("bias", outputs) };
    });
    this.parameters = this.layers.flatMap((layer) => [layer.weight, layer.bias]);
  }

  forward(batch) {
    this.given = [];
    this.layers.forEach(({ inputs, outputs, weight: { values }, bias }, k) => {
      this.given.push(batch);
      batch = batch.map((x) => {
        const y = new Array(outputs);
        for (let o = 0; o < outputs; o++) {
          let sum = bias.values[o];
          for (let i = 0; i < inputs; i++) sum += values[o * inputs + i] * x[i];
          y[o] = k === 0 && sum < 0 ? 0 : sum;
        }
        return y;
      });
    });
    return batch;
  }

  backward(slopes) {
    for (const k of [1, 0]) {
      const { inputs, outputs, weight, bias } = this.layers[k];
      slopes = slopes.map((slope, row) => {
        const [x, back] = [this.given[k][row], zeros(inputs)];
        for (let o = 0; o < outputs; o++) {
          if (slope[o] === 0) continue;
          bias.gradient[o] += slope[o];
          for (let i = 0; i < inputs; i++) {
            weight.gradient[o * inputs + i] += slope[o] * x[i];
            back[i] += slope[o] * weight.values[o * inputs + i];
          }
        }
        return k === 1 ? back.map((value, i) => (x[i] > 0 ? value : 0)) : back;
      });
    }
    return slopes;
  }
}

// Each term gives its value, and its gradient at the outputs that it reads.

function squaredError(rebuilt, inputs) {
  const errors = rebuilt.map((row, n) => row.map((value, i) => value - inputs[n][i]));
  const count = errors.length * errors[0].length;
  const slopes = errors.map((row) => row.map((error) => (2 * error) / count));
  return { value: d3.sum(errors, (row) => dot(row, row)) / count, slopes };
}

// Eq. 8 and 10.
function crossEntropy(logits, targets) {
  const chances = logits.map(softmax);
  const slopes = chances.map((row, n) => row.map((p, c) => (p - targets[n][c]) / logits.length));
  return { value: -d3.mean(chances, (row, n) => dot(targets[n], row.map((p) => Math.log(p + 1e-300)))), slopes };
}

// Eq. 11.
function huber(severity, grades) {
  const errors = severity.map(([value], n) => value - grades[n]);
  const value = d3.mean(errors, (error) => (Math.abs(error) < 1 ? error ** 2 / 2 : Math.abs(error) - 0.5));
  return { value, slopes: errors.map((error) => [clamp(error, -1, 1) / errors.length]) };
}

// Eq. 6, with the sum of inverse multiquadrics.
function discrepancy(z, draws, scales) {
  const n = z.length;
  const width = 2 * d3.sum([0, 1], (d) => d3.variance(draws, (draw) => draw[d]));
  const slopes = z.map(() => [0, 0]);
  function meanKernel(these, those, pull) {
    const pairs = these === those ? n * (n - 1) : n * n;
    let total = 0;
    these.forEach((a, i) => {
      for (const b of those) {
        if (a === b) continue;
        const [dx, dy] = [a[0] - b[0], a[1] - b[1]];
        const ratio = (dx * dx + dy * dy) / width;
        let fall = 0;
        for (const scale of scales) {
          total += scale / (scale + ratio);
          fall += scale / ((scale + ratio) * (scale + ratio));
        }
        slopes[i][0] -= (pull * 2 * fall * dx) / width / pairs;
        slopes[i][1] -= (pull * 2 * fall * dy) / width / pairs;
      }
    });
    return total / pairs;
  }
  return { value: meanKernel(z, z, 2) + meanKernel(draws, draws, 0) - 2 * meanKernel(z, draws, -2), slopes };
}

// Eq. 12. `prototypes` maps each grade that has been seen to its running mean, and is updated.
function maocTerm(z, grades, prototypes, { margin, compactness, momentum }) {
  const shares = new Map(); // of one eye in its grade's prototype
  for (const [grade, points] of d3.group(z, (_, n) => grades[n])) {
    const [old, share] = prototypes.has(grade) ? [prototypes.get(grade), 1 - momentum] : [[0, 0], 1];
    prototypes.set(grade, centreOf(points).map((mean, d) => (1 - share) * old[d] + share * mean));
    shares.set(grade, share / points.length);
  }
  const pulls = new Map([...prototypes.keys()].map((grade) => [grade, [0, 0]]));
  const pairs = Math.max(prototypes.size * (prototypes.size - 1), 1);
  let value = 0;
  for (const [[grade, a], [other, b]] of d3.cross([...prototypes], [...prototypes])) {
    const [length, others] = [Math.hypot(...a), Math.hypot(...b)];
    const cosine = dot(a, b) / length / others;
    if (grade === other || !(cosine > margin)) continue;
    value += (cosine - margin) ** 2 / pairs;
    for (const d of [0, 1])
      pulls.get(grade)[d] += ((4 * (cosine - margin)) / pairs / length) * (b[d] / others - (cosine * a[d]) / length);
  }
  const slopes = z.map((point, n) =>
    point.map((x, d) => {
      const offset = x - prototypes.get(grades[n])[d];
      value += (compactness * offset ** 2) / z.length;
      pulls.get(grades[n])[d] -= (2 * compactness * offset) / z.length;
      return (2 * compactness * offset) / z.length;
    }),
  );
  slopes.forEach((slope, n) => slope.forEach((_, d) => (slope[d] += shares.get(grades[n]) * pulls.get(grades[n])[d])));
  return { value, slopes };
}

// The paper's fit (§3.2).
function fittedPrior(z, shape) {
  const loc = centreOf(z);
  const side = (isOn) =>
    [0, 1].map((d) => Math.sqrt(d3.mean(z.map((point) => point[d] - loc[d]).filter(isOn), (x) => x * x) ?? 1e-12));
  return { loc, shape, left: side((x) => x < 0), right: side((x) => x >= 0) };
}

class Plane {
  // `data` holds the eyes and the library's constants.
  constructor(data, choices, chance = chanceOf(data.seed)) {
    Object.assign(this, { data, choices, chance, steps: 0, terms: {}, prototypes: new Map() });
    const { hidden, head, inputs, names } = data;
    const [width, moments] = [inputs[0].length, choices.prior === "kl" ? 4 : 2];
    const two = (name, ...sizes) => new Perceptron([`${name}.0`, `${name}.2`], sizes, chance);
    this.encoder = new Perceptron(["encoder.1", "to_latent.0"], [width, hidden, moments], chance);
    this.decoder = two("decoder", 2, hidden, width);
    this.classifier = two("classifier", 2, head, names.length);
    this.regressor = two("severity_head", 2, head, 1);
    this.logVariances = parameter([0, 0, 0]);
    const parts = [this.encoder, this.decoder, this.classifier, this.regressor];
    this.parameters = [...parts.flatMap((part) => part.parameters), this.logVariances];
    const standard = { loc: [0, 0], shape: 2, left: [Math.SQRT2, Math.SQRT2], right: [Math.SQRT2, Math.SQRT2] };
    this.prior = ["kl", "gaussian"].includes(choices.prior) ? standard : null;
    this.latents = this.encoded();
  }

  get classifies() {
    return this.choices.ce || this.choices.ag;
  }

  encoded() {
    return this.encoder.forward(this.data.inputs).map((row) => row.slice(0, 2));
  }

  advance(steps) {
    const { rates, fittingStep, shape } = this.data;
    for (const end = Math.min(this.steps + steps, rates.length); this.steps < end; this.steps++) {
      if (this.choices.prior === "aggd" && this.steps === fittingStep) this.prior = fittedPrior(this.encoded(), shape);
      this.backpropagate();
      this.update(rates[this.steps]);
    }
    this.latents = this.encoded();
    return this;
  }

  // Eq. 13 on one batch.
  backpropagate() {
    const { data, choices, chance } = this;
    const rows = chance.rows(data.grades.length, data.batch);
    const [inputs, grades] = [data.inputs, data.grades].map((all) => rows.map((row) => all[row]));
    const kept = chance.kept(rows.length, inputs[0].length, 1 - data.dropout);
    const moments = this.encoder.forward(inputs.map((x, n) => x.map((v, i) => (kept[n][i] * v) / (1 - data.dropout))));
    const noise = choices.prior === "kl" ? chance.noise(rows.length) : null;
    const logVariance = (n, d) => clamp(moments[n][2 + d], -12, 8);
    const z = noise ? noise.map((e, n) => e.map((_, d) => moments[n][d] + e[d] * Math.exp(logVariance(n, d) / 2))) : moments;

    const slopes = z.map(() => [0, 0]);
    const terms = (this.terms = {});
    const add = (name, term, weight, head) => {
      terms[name] = term.value;
      const weighted = term.slopes.map((row) => row.map((slope) => weight * slope));
      (head ? head.backward(weighted) : weighted).forEach((row, n) => row.forEach((slope, d) => (slopes[n][d] += slope)));
    };
    const addLearned = (name, term, head) => {
      const k = ["ce", "ag", "orm"].indexOf(name);
      const weight = Math.exp(-this.logVariances.values[k]);
      this.logVariances.gradient[k] = 1 - weight * term.value;
      add(name, term, weight, head);
    };
    if (choices.recon) add("recon", squaredError(this.decoder.forward(z), inputs), 1, this.decoder);
    if (this.prior && !noise) add("mmd", discrepancy(z, chance.draws(z.length, this.prior), data.scales), choices.weight);
    if (choices.maoc) add("maoc", maocTerm(z, grades, this.prototypes, data.maoc), choices.maoc_weight);
    const logits = this.classifies && this.classifier.forward(z);
    const labelled = (left, right) => grades.map((grade) => softLabel(grade, left, right, data.names.length));
    if (choices.ce) addLearned("ce", crossEntropy(logits, labelled(0, 0)), this.classifier);
    if (choices.ag) addLearned("ag", crossEntropy(logits, labelled(choices.sigma_left, choices.sigma_right)), this.classifier);
    if (choices.orm) addLearned("orm", huber(this.regressor.forward(z), grades), this.regressor);

    if (noise) {
      const share = 1 / (2 * z.length);
      terms.kl = 0;
      slopes.forEach((slope, n) =>
        [0, 1].forEach((d) => {
          const [mean, s] = [moments[n][d], logVariance(n, d)];
          terms.kl += (share * (mean ** 2 + Math.exp(s) - 1 - s)) / 2;
          const wider = slope[d] * noise[n][d] * Math.exp(s / 2) + choices.weight * share * (Math.exp(s) - 1);
          slope[2 + d] = s === moments[n][2 + d] ? wider / 2 : 0;
          slope[d] += choices.weight * share * mean;
        }),
      );
    }
    this.encoder.backward(slopes);
  }

  // Adam, after the gradient's length is clipped.
  update(rate) {
    const length = Math.sqrt(d3.sum(this.parameters, ({ gradient }) => dot(gradient, gradient)));
    const clipping = Math.min(1, this.data.clip / (length + 1e-6));
    const [early, earlySquare] = [0.9, 0.999].map((beta) => 1 - beta ** (this.steps + 1));
    for (const { values, gradient, first, second } of this.parameters) {
      for (let i = 0; i < values.length; i++) {
        const slope = clipping * gradient[i];
        first[i] = 0.9 * first[i] + 0.1 * slope;
        second[i] = 0.999 * second[i] + 0.001 * slope * slope;
        values[i] -= (rate * first[i]) / early / (Math.sqrt(second[i] / earlySquare) + 1e-8);
      }
      gradient.fill(0);
    }
  }

  centres() {
    return d3.rollup(this.latents, centreOf, (_, n) => this.data.grades[n]);
  }

  readings() {
    const [z, { grades, inputs }, centres] = [this.latents, this.data, this.centres()];
    const middle = centreOf(z);
    const spreadAbout = (centre) => d3.mean(z, (point, n) => d3.sum(point, (x, d) => (x - centre(n)[d]) ** 2));
    const variance = spreadAbout(() => middle);
    const errors = this.classifies ? this.classifier.forward(z).map((row, n) => d3.maxIndex(row) - grades[n]) : [];
    const clouds = this.choices.prior === "kl" ? this.encoder.forward(inputs) : [[]];
    const noise = d3.mean(clouds, (row) => d3.sum(row.slice(2), (s) => Math.exp(clamp(s, -12, 8))));
    return {
      explained: (variance - spreadAbout((n) => centres.get(grades[n]))) / (variance + noise),
      spread: Math.sqrt(variance / 2),
      error: squaredError(this.decoder.forward(z), inputs).value,
      too_low: d3.mean(errors, (error) => error < 0),
      too_high: d3.mean(errors, (error) => error > 0),
    };
  }

  contours() {
    if (!this.prior) return [];
    const { loc, shape, left, right } = this.prior;
    return this.data.masses.map((mass) => {
      const level = jStat.gammapinv(mass, 2 / shape);
      return CIRCLE.map((point) => point.map((x, d) => loc[d] + (x < 0 ? -left[d] : right[d]) * (level * x * x) ** (1 / shape)));
    });
  }

  // Of a VAE: for one eye of each grade, the grade and the outline one deviation from its centre.
  clouds() {
    const { grades, inputs } = this.data;
    return (this.choices.prior === "kl" ? d3.sort(new Set(grades)) : []).map((grade) => {
      const [row] = this.encoder.forward([inputs[grades.indexOf(grade)]]);
      return [grade, CIRCLE.map((point) => point.map((x, d) => row[d] + x * Math.exp(clamp(row[2 + d], -12, 8) / 2)))];
    });
  }

  // The centre and half the side of a square that holds the eyes and most of the prior.
  view() {
    const [x, y, reach] = squareAround([...this.latents, ...this.contours().slice(0, 2).flat()]);
    return [x, y, Math.max(0.2, reach)];
  }

  // What the page needs for one frame, as capkit.explorers.training gives it.
  snapshot() {
    const { choices, steps, latents, terms } = this;
    const layers = this.classifier.layers.map(({ weight, bias }) => [[...weight.values], [...bias.values]]);
    const [readings, contours, clouds, view] = [this.readings(), this.contours(), this.clouds(), this.view()];
    return { choices, steps, latents, terms, readings, contours, clouds, view, classifier: this.classifies ? layers : null };
  }
}
