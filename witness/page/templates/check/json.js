// JSON.parse alone would round large integers, take 5.0 for 5, and reorder the members that a row's hash covers.

const MAX_DEPTH = 64;

function parseJson(text) {
  try {
    JSON.parse(text);
  } catch (error) {
    throw error instanceof SyntaxError ? new Invalid("the file is not JSON") : error;
  }
  const tokens = text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[\w.+-]+/g);
  const next = () => tokens.next().value[0];

  function read(token, depth) {
    if (/^-?\d+$/.test(token)) {
      demand(token.replace("-", "").length <= 4300, "a number in the file is too long");
      return BigInt(token);
    }
    if (token !== "[" && token !== "{") {
      const value = JSON.parse(token);
      demand(typeof value !== "number" || Number.isFinite(value), "a number in the file is out of range");
      return value;
    }
    demand(depth < MAX_DEPTH, `the file is nested deeper than the limit of ${MAX_DEPTH}`);
    const found = token === "[" ? [] : new Map();
    for (let inner = next(); inner !== "]" && inner !== "}"; inner = next()) {
      if (token === "[") found.push(read(inner, depth + 1));
      else found.set(JSON.parse(inner), read(next(), depth + 1));
    }
    return found;
  }
  return read(next(), 0);
}

function stringify(value) {
  if (value instanceof Map) return `{${[...value].map((member) => member.map(stringify).join(":"))}}`;
  if (Array.isArray(value)) return `[${value.map(stringify)}]`;
  if (typeof value !== "bigint") return JSON.stringify(value);
  demand(Number.isFinite(Number(value)), "the row holds a number that is out of range");
  return JSON.stringify(Number(value));
}
