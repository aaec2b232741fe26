// Keys as people paste them, and their signatures. A key is {text, name, type, id, raw, verify}.

const [ED25519, ECDSA, COSIGNATURE, RFC6962, ML_DSA_44] = [1, 2, 4, 5, 6];
const KEY_NAME = /^[^\p{White_Space}+\x00-\x1f\p{Cs}]+$/u;
const CURVES = { "P-256": 32, "P-384": 48, "P-521": 66 };

const FIELD = 2n ** 255n - 19n;
const ORDER = 2n ** 252n + 0x14def9dea2f79cd65812631a5cf5d3edn;
const ORDER_EIGHT = 0x05fc536d880238b13933c6d305acdfd5f098eff289f4c345b027b2c28f95e826n;
const littleEndian = (bytes) => number([...bytes].reverse());
const yOf = (point) => littleEndian(point) % 2n ** 255n;
const hasSmallOrder = (point) => [0n, 1n, FIELD - 1n, ORDER_EIGHT, FIELD - ORDER_EIGHT].includes(yOf(point) % FIELD);

// Browsers differ on odd Ed25519 signatures, and a witness judges them as OpenSSL does. So an answer counts only
// if the browser agrees with OpenSSL on the sample of each oddity that could explain it. Each signs no bytes.
const SAMPLES = {
  cofactored: [
    "3c75e802964e5519769f133479c1981b37c4ce949e90085721017ba31cc9645f",
    "16b981d0b88cdf3ab9fa87190822fe4905b475efda3aec7c34abfa92c19320f41f573edf2fa25bcd3c6e59ea9c0f8d0e54896c2d58ac6ddd83dbd7cab25a770e",
  ],
  mixedOrderKey: [
    "b18a17fd69b1aae68960eccb863e67e4c83b316b616ff7a8defe845ce3369ba0",
    "586666666666666666666666666666666666666666666666666666666666666602cdd83587222757a5633638ec684cfee2691b20ba358f5d7cbfb709e8b2b70d",
  ],
  smallOrderPoint: [
    "3c75e802964e5519769f133479c1981b37c4ce949e90085721017ba31cc9645f",
    "01000000000000000000000000000000000000000000000000000000000000006afcd78e8af109bf4376fdcd6142c26336214b28fbca2d10faf8971c234b240a",
  ],
};

async function ed25519(raw, signature, message) {
  const key = await crypto.subtle.importKey("raw", raw, "Ed25519", false, ["verify"]);
  return crypto.subtle.verify("Ed25519", key, signature, message);
}

async function verifyEd25519(raw, signature, message) {
  const point = signature.slice(0, 32), y = yOf(point);
  const misspelt = y >= FIELD || (point[31] >= 0x80 && (y === 1n || y === FIELD - 1n));
  if (signature.length !== 64 || misspelt || littleEndian(signature.slice(32)) >= ORDER) return false;
  const holds = await ed25519(raw, signature, message);
  const { cofactored, mixedOrderKey, smallOrderPoint } = SAMPLES;
  for (const [key, signed] of holds ? [cofactored] : [mixedOrderKey, ...(hasSmallOrder(point) ? [smallOrderPoint] : [])]) {
    const agrees = (await ed25519(unhex(key), unhex(signed), new Uint8Array())) !== holds;
    demand(agrees, "this browser judges some Ed25519 signatures otherwise than a witness does", CannotCheck);
  }
  return holds;
}

// WebCrypto wants r and s side by side. Null unless the signature is strict DER.
function fromDer(der, width) {
  const start = der[1] === 0x81 ? 3 : 2, middle = start + 2 + der[start + 1];
  const [r, s] = [number(der.slice(start + 2, middle)), number(der.slice(middle + 2))];
  const integer = (value) => {
    const digits = value.toString(16), even = digits.length % 2 ? `0${digits}` : digits;
    const bytes = unhex(even >= "8" ? `00${even}` : even);
    return joined([2, bytes.length], bytes);
  };
  const body = joined(integer(r), integer(s));
  const strict = joined(body.length < 0x80 ? [0x30] : [0x30, 0x81], [body.length], body);
  if (hex(strict) !== hex(der) || (r | s) >> BigInt(8 * width)) return null;
  return unhex([r, s].map((value) => value.toString(16).padStart(2 * width, "0")).join(""));
}

async function spkiVerifier(raw, treeHead) {
  const kinds = Object.keys(CURVES).map((namedCurve) => ({ name: "ECDSA", namedCurve }));
  if (treeHead) kinds.push({ name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" });
  const key = await Promise.any(kinds.map((kind) => crypto.subtle.importKey("spki", raw, kind, false, ["verify"])));
  const { name, namedCurve, modulusLength } = key.algorithm;
  demand(namedCurve || modulusLength >= 2048, "an RSA key must have 2048 bits or more", CannotCheck);
  return async (signature, message) => {
    if (treeHead) { // TLS DigitallySigned: SHA-256, the algorithm, and a length
      if (Number(number(signature.slice(0, 4))) !== (namedCurve ? 0x0403 : 0x0401) * 65536 + signature.length - 4) return false;
      signature = signature.slice(4);
    }
    if (namedCurve) signature = fromDer(signature, CURVES[namedCurve]);
    return signature !== null && crypto.subtle.verify({ name, hash: "SHA-256" }, key, signature, message);
  };
}

async function mlDsaVerifier(raw) {
  const key = await crypto.subtle.importKey("raw-public", raw, "ML-DSA-44", false, ["verify"]);
  return async (signature, message) => signature.length === 2420 && crypto.subtle.verify("ML-DSA-44", key, signature, message);
}

// A key that the browser cannot use is a trouble only once a signature needs it.
function verifierOf(type, raw) {
  const isEd25519 = type === ED25519 || type === COSIGNATURE;
  if (isEd25519) {
    demand(raw.length === 32, "an Ed25519 key has 32 bytes", CannotCheck);
    demand(!hasSmallOrder(raw), "that is a placeholder, not a real key: anybody can sign under it", CannotCheck);
  }
  const algorithm = isEd25519 ? "Ed25519" : { [ML_DSA_44]: "ML-DSA-44", [ECDSA]: "ECDSA" }[type] ?? "ECDSA or RSA";
  return async (signature, message) => {
    try {
      if (isEd25519) return await verifyEd25519(raw, signature, message);
      const verify = await (type === ML_DSA_44 ? mlDsaVerifier(raw) : spkiVerifier(raw, type === RFC6962));
      return await verify(signature, message);
    } catch (error) {
      throw error instanceof CannotCheck ? error : new CannotCheck(`this browser lacks ${algorithm}, or cannot use that key with it`);
    }
  };
}

async function idOf(name, type, raw) {
  const material = type === RFC6962 ? unhex(await sha256(raw)) : raw;
  return (await (type === ECDSA ? sha256(raw) : sha256(utf8(`${name}\n`), [type], material))).slice(0, 8);
}

// A registry's key has no name and no id.
async function readKey(pasted) {
  const text = pasted.replace(/\p{White_Space}/gu, "").replace(/^["'\ufeff\u200b]+|["'\ufeff\u200b]+$/g, "");
  if (!text.includes("+") || text.length <= 48) {
    const bare = text.replace(/=+$/, "").replaceAll("+", "-").replaceAll("/", "_"), raw = fromBase64url(bare, 32);
    demand(raw, "a key is a vkey, or 43 characters of base64url", CannotCheck);
    return { text: bare, type: ED25519, raw, verify: verifierOf(ED25519, raw) };
  }
  demand(!text.startsWith("PRIVATE+KEY+"), "that is a private key; keep it secret, and give its vkey", CannotCheck);
  const [, name, id, encoded] = text.match(/^([^+]+)\+([0-9a-f]{8})\+(.+)$/i) ?? [];
  const data = matches(name, KEY_NAME) && fromBase64(encoded);
  demand(data, "a vkey is a name, 8 hex digits and base64, joined by +", CannotCheck);
  const type = data[0], raw = data.slice(1);
  demand([ED25519, ECDSA, COSIGNATURE, RFC6962, ML_DSA_44].includes(type), "the vkey is of an unknown type", CannotCheck);
  demand(id.toLowerCase() === (await idOf(name, type, raw)), "the vkey's id does not fit its name and key; copy it again, whole", CannotCheck);
  return { text, name, type, id: id.toLowerCase(), raw, verify: verifierOf(type, raw) };
}

// One a line, or a single key that was broken over lines.
async function readKeys(pasted) {
  const lines = pasted.split("\n").filter((line) => line.trim());
  demand(lines.length, "paste the log's key first", CannotCheck);
  const whole = () => readKey(pasted).then((key) => [key]);
  return Promise.all(lines.map(readKey)).catch((error) => whole().catch(() => Promise.reject(error)));
}
