// The checker of evidence files. It follows `witness evidence verify` step by step, and is tested against it.
// Sizes are BigInts, hashes are lowercase hex, and JSON objects are Maps.

// Only these two say that a file is no proof. Any other error means that it could not be checked.
class Invalid extends Error {}
class BadSignature extends Invalid {}
class CannotCheck extends Error {}

const MAX_SAFE = 2n ** 53n - 1n;
const UNPRINTABLE = /(?! )[\p{C}\p{Z}]/gu;

function demand(holds, otherwise, Kind = Invalid) {
  if (!holds) throw new Kind(otherwise);
}

const utf8 = (text) => new TextEncoder().encode(text);
const hex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
const unhex = (text) => Uint8Array.from(text.match(/../g) ?? [], (pair) => parseInt(pair, 16));
const joined = (...parts) => Uint8Array.from(parts.flatMap((part) => [...part]));
const number = (bytes) => BigInt(`0x0${hex(bytes)}`);
const eightBytes = (value) => unhex(value.toString(16).padStart(16, "0"));
const sha256 = async (...parts) => hex(new Uint8Array(await crypto.subtle.digest("SHA-256", joined(...parts))));
const matches = (value, pattern) => typeof value === "string" && pattern.test(value);

// Null unless it is standard, padded base64 in its one spelling.
function fromBase64(text) {
  if (text.length % 4 || !/^[A-Za-z0-9+/]*={0,2}$/.test(text)) return null;
  const binary = atob(text);
  return btoa(binary) === text ? Uint8Array.from(binary, (character) => character.charCodeAt(0)) : null;
}

function fromBase64url(value, length) {
  if (!matches(value, /^[\w-]*$/) || value.length !== Math.ceil((length * 4) / 3)) return null;
  return fromBase64(value.replaceAll("-", "+").replaceAll("_", "/").padEnd(Math.ceil(length / 3) * 4, "="));
}

function readObject(value, what) {
  demand(value instanceof Map, `${what} must be a JSON object`);
  return value;
}

function readInteger(value, what) {
  demand(typeof value === "bigint" && value >= 0n && value <= MAX_SAFE, `${what} must be a whole number from 0 to ${MAX_SAFE}`);
  return value;
}

function readHash(value, what) {
  demand(matches(value, /^[0-9a-f]{64}$/), `${what} must be 64 lowercase hex digits`);
  return value;
}

function readProof(value, what) {
  demand(Array.isArray(value) && value.length <= 64, `${what} must be a list of at most 64 hashes`);
  return value.map((item) => readHash(item, `each hash of ${what}`));
}
