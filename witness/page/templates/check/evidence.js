// What a file proves. A result is {proved: true, ...}, {proved: false, reason}, or {proved: null, reason}: unknown.

const FORMAT = "witness-node.evidence.v1";
const [MAX_FILE, MAX_PIECES] = [8 << 20, 10000];
const ROW_FIELDS = new Map([
  ["identity_events", ["citizen_id", "kind", "detail", "created_at"]],
  ["ledger", ["entry_date", "description", "amount_cents", "created_at"]],
]);

const nodeHash = (left, right) => sha256([1], unhex(left), unhex(right));

// RFC 9162, 2.1.3.2 and 2.1.4.2: the root of all up to the node `index`, and that of the whole. Empty if it does not fit.
async function climb(index, last, [start, ...path]) {
  let prefix = start, whole = start;
  for (const sibling of path) {
    if (!last) return [];
    if (index & 1n || index === last) {
      [prefix, whole] = [await nodeHash(sibling, prefix), await nodeHash(sibling, whole)];
      while (index && !(index & 1n)) [index, last] = [index >> 1n, last >> 1n];
    } else whole = await nodeHash(whole, sibling);
    [index, last] = [index >> 1n, last >> 1n];
  }
  return last ? [] : [prefix, whole];
}

async function hasRow(head, index, chainHash, proof) {
  const leaf = await sha256([0], utf8(chainHash));
  return index < head.size && (await climb(index, head.size - 1n, [leaf, ...proof]))[1] === head.root;
}

async function hasPrefix(head, size, root, proof) {
  if (size === head.size) return !proof.length && root === head.root;
  const width = size & -size, path = size === width ? [root, ...proof] : proof;
  const [prefix, whole] = proof.length ? await climb((size - 1n) / width, (head.size - 1n) / width, path) : [];
  return prefix === root && whole === head.root;
}

async function splitView(piece, proof, [smaller, larger]) {
  const prefixRoot = readHash(piece.get("prefix_root"), "prefix_root"), short = (root) => root.slice(0, 12);
  demand(smaller.log === larger.log, "the two heads are of different logs");
  demand(smaller.size && smaller.size <= larger.size, "the smaller head's size must be above 0 and at most the larger head's");
  demand(await hasPrefix(larger, smaller.size, prefixRoot, proof), "the proof does not lead from prefix_root to the larger head");
  demand(prefixRoot !== smaller.root, "the two heads agree: the smaller is a prefix of the larger");
  return smaller.size === larger.size
    ? `The log's key signed two different roots at size ${smaller.size}: ${short(smaller.root)} and ${short(larger.root)}.`
    : `The log's key signed root ${short(smaller.root)} at size ${smaller.size}, and also a tree of size ${larger.size} ` +
      `whose first ${smaller.size} leaves have root ${short(prefixRoot)}.`;
}

async function chainBroken(piece, proof, [head]) {
  const index = readInteger(piece.get("leaf_index"), "leaf_index"), row = readObject(piece.get("row"), "row");
  const previous = readHash(piece.get("previous"), "previous"), previousProof = readProof(piece.get("previous_proof"), "previous_proof");
  const id = readInteger(piece.get("row_id") ?? 0n, "row_id"), field = (name) => row.get(name) ?? null, link = field("prev_hash");
  demand(ROW_FIELDS.has(head.log), "the rows of this log have no known format");
  demand(matches(link, /^[\x00-\x09\x0b-\x7f]*$/), "the row has no usable prev_hash");
  const chained = head.log === "identity_events" && field("citizen_seq") !== null;
  const names = [...ROW_FIELDS.get(head.log), ...(chained ? ["citizen_seq", "citizen_prev", "citizen_history"] : [])];
  const rowHash = await sha256(utf8(`${link}\n${stringify(names.map(field))}`));
  demand(await hasRow(head, index, rowHash, proof), `the row's fields do not hash to leaf ${index} of the signed tree`);
  if (index) demand(await hasRow(head, index - 1n, previous, previousProof), `previous is not leaf ${index - 1n} of the signed tree`);
  else demand(previous === "0".repeat(64) && !previousProof.length, "the first leaf has nothing before it: previous must be 64 zeros");
  demand(link !== previous, "the row links to the leaf before it: the chain is whole there");
  return `In the signed tree of size ${head.size}, ${id ? `row ${id} (leaf ${index})` : `leaf ${index}`} does not link to the row before it.`;
}

async function prove(value, keys, oneLog) {
  const piece = readObject(value, "evidence"), kind = piece.get("kind"), isFork = kind === "split-view";
  demand(piece.get("format") === FORMAT, `format must be '${FORMAT}'`);
  const proof = readProof(piece.get("proof"), "proof");
  demand(isFork || kind === "chain-broken", "kind must be split-view or chain-broken");
  const rows = (isFork ? ["smaller", "larger"] : ["head"]).map((name) => piece.get(name)), heads = [];
  const asRegistry = !isFork || !rows.every((row) => row instanceof Map && row.has("note"));
  for (const row of rows) heads.push(await openHead(row, keys, asRegistry, heads.length ? "second" : "first"));
  const summary = await (isFork ? splitView : chainBroken)(piece, proof, heads);

  const signed = (key) => heads.map((head) => head.signers.includes(hex(key.raw)));
  const signedAll = keys.filter((key) => !signed(key).includes(false));
  demand(signedAll.length || oneLog, "each head was signed by another key, so they may be of two logs. If the keys are one log's, tick the box that says so");
  const accused = signedAll.length ? signedAll : keys.filter((key) => signed(key).includes(true));
  const limits = [
    "Who holds the key, or whether this came from intent, a fault or a stolen key.",
    isFork && "Which of the two histories is the true one, or who was shown which.",
    heads.some((head) => !head.isNote) && "Which registry it was: \"registry\" in a head is unsigned, so only the key is accused.",
    asRegistry && heads.some((head) => head.isNote) && accused.every((key) => !key.name) &&
      "That the note's origin begins with this registry's name. Give the vkey to check that.",
    accused.some((key) => key.type === RFC6962) && "The origin: a CT log's signature does not cover it, so the key stands for the log.",
    !signedAll.length && "That the two keys are one log's: that is your word.",
  ];
  return { proved: true, kind, log: heads[0].log, summary, heads, keys: accused, limits: limits.filter(Boolean) };
}

function failure(error) {
  const expected = error instanceof Invalid || error instanceof CannotCheck;
  return { proved: error instanceof Invalid ? false : null, reason: expected ? error.message : `this browser failed (${error.name})` };
}

// The other keys may prove it without one that the browser cannot use. They cannot show that it is no proof.
async function checkPiece(piece, keys, oneLog) {
  try {
    return await prove(piece, keys, oneLog);
  } catch (error) {
    const without = error instanceof CannotCheck && (await checkPiece(piece, keys.filter((key) => key !== error.key), oneLog));
    return without?.proved ? without : failure(error);
  }
}

async function piecesIn(file) {
  demand(file.size <= MAX_FILE, "the file is larger than the limit of 8 MiB", CannotCheck);
  const bytes = await file.arrayBuffer();
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Invalid("the file is not UTF-8 text: it may be UTF-16, or damaged. Save it as UTF-8");
  }
  let found = parseJson(text.replace(/^\ufeff/, ""));
  if (found instanceof Map && !found.has("format") && found.has("evidence")) found = found.get("evidence");
  const pieces = Array.isArray(found) ? found : [found];
  demand(pieces.length, "the file holds no evidence");
  demand(pieces.length <= MAX_PIECES, "the file holds more than the limit of 10,000 pieces", CannotCheck);
  return pieces;
}

async function checkFile(file, pastedKeys, oneLog) {
  try {
    demand(crypto.subtle, "a browser offers WebCrypto only over HTTPS, on localhost or in a saved file. Save this page, and open that", CannotCheck);
    demand(file, "choose an evidence file first", CannotCheck);
    const keys = await readKeys(pastedKeys), results = [];
    for (const piece of await piecesIn(file)) results.push(await checkPiece(piece, keys, oneLog));
    return results;
  } catch (error) {
    return [failure(error)];
  }
}
