// Turns the API's lines into Plotly's traces.

const MOST_POINTS_WITH_MARKERS = 20;

/**
 * Return averages in which a neighbour counts `smoothing` times as much with each thousandth of the
 * line that lies between. So a sparse curve is not flattened, and no line lags behind its band.
 */
export function smoothed(values, smoothing) {
  if (!smoothing) {
    return values;
  }
  const weight = smoothing ** (1000 / values.length);
  const fromTheLeft = decayingSums(values, weight);
  const fromTheRight = decayingSums(values.toReversed(), weight).reverse();
  return values.map((value, index) => {
    const [left, right] = [fromTheLeft[index], fromTheRight[index]];
    return value === null ? null : (left.sum + right.sum - value) / (left.total + right.total - 1);
  });
}

function decayingSums(values, weight) {
  let [sum, total] = [0, 0];
  return values.map((value) => {
    sum = weight * sum + (value ?? 0);
    total = weight * total + (value === null ? 0 : 1);
    return { sum, total };
  });
}

/** Each of `drawn` has an `entry`, its `line`, and its `values` after smoothing. */
export function tracesOf(drawn, highlighted) {
  const strength = ({ entry }) => (highlighted && entry.key !== highlighted ? 0.15 : 1);
  const width = drawn.length > 12 ? 1.2 : 1.8;
  const bands = drawn.filter(({ line }) => line.lows).map((item) => band(item, strength(item)));
  const lines = drawn.map((item) => ({
    mode: item.values.length > MOST_POINTS_WITH_MARKERS ? "lines" : "lines+markers",
    name: item.entry.key,
    ...brokenWhereItGoesBack(item.line.xs, item.values),
    opacity: strength(item),
    line: { color: item.entry.colour, width },
    marker: { size: 5 },
  }));
  return [...bands, ...lines, marksOfDivergence(drawn)];
}

/** A job that repeats steps gets a second stretch of line, and no line back to its start. */
function brokenWhereItGoesBack(xs, ys) {
  const withBreaks = (values) =>
    values.flatMap((value, index) => (xs[index] < xs[index - 1] ? [null, value] : [value]));
  return { x: withBreaks(xs), y: withBreaks(ys) };
}

/** A spike has almost no area, so the band needs an edge for it to be seen. */
function band({ entry, line }, strength) {
  return {
    mode: "lines",
    x: [...line.xs, ...line.xs.toReversed()],
    y: [...line.highs, ...line.lows.toReversed()],
    fill: "toself",
    fillcolor: entry.colour,
    opacity: 0.22 * strength,
    line: { color: entry.colour, width: 1.5 },
  };
}

/** Return a cross at the top of the chart for each line's first value that it cannot show. */
function marksOfDivergence(drawn) {
  const diverged = drawn.filter(({ line }) => line.diverged_at !== undefined);
  return {
    mode: "markers",
    name: "diverged",
    x: diverged.map(({ line }) => line.diverged_at),
    y: diverged.map(() => 0.96),
    yaxis: "y2",
    marker: { symbol: "x", size: 10, color: diverged.map(({ entry }) => entry.colour) },
  };
}
