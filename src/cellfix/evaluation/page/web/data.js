// What Python put into the page. A table is an object of columns, with null for a missing value.
export const data = JSON.parse(document.getElementById("data").textContent);

/** A table from packing.py. It lacks the columns that held nothing. */
export function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

export const known = (value) => value !== null && value !== undefined;

/** The first of `rows` with the highest value, or undefined if none has a value. */
export function highest(values, rows = values?.keys() ?? []) {
  let best;
  for (const row of rows) if (known(values[row]) && !(values[row] <= values[best])) best = row;
  return best;
}

export function quantile(values, share) {
  const sorted = Float64Array.from((values ?? []).filter(known)).sort();
  return sorted[Math.floor(share * (sorted.length - 1))];
}

/** The last row of sorted `values` that is not above `value`, or else the first. */
export function rowAt(values, value) {
  let low = 0;
  let high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return Math.max(low - 1, 0);
}
