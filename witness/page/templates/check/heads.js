// Signed heads in both dialects. A head is {log, size, root, isNote}.

const EMPTY_ROOT = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

function readLogName(value) {
  const fits = matches(value, /^[^:]{1,128}$/u) && value.search(UNPRINTABLE) < 0;
  demand(fits, "log must be 1 to 128 printable characters and no colon");
  return value;
}

const checkEmptyTree = ({ size, root }) => demand(size || root === EMPTY_ROOT, "a head of size 0 must have the empty tree's root");

async function openRow(row, key) {
  demand(key.type === ED25519, "only an Ed25519 key signs JSON heads", BadSignature);
  const head = { log: readLogName(row.get("log")), size: readInteger(row.get("tree_size"), "tree_size"), root: readHash(row.get("root"), "root") };
  const signed = `1f916.checkpoint.v1:${head.log}:${head.size}:${head.root}:${readInteger(row.get("created_at"), "created_at")}`;
  checkEmptyTree(head);
  const signature = fromBase64url(row.get("sig"), 64);
  demand(signature && (await key.verify(signature, utf8(signed))), "the signature does not verify", BadSignature);
  return { ...head, isNote: false };
}

function parseNote(note) {
  demand(typeof note === "string" && [...note].length <= 128 << 10, "note must be text of at most 131,072 characters");
  demand(!/[\x00-\x09\x0b-\x1f\p{Cs}]/u.test(note), "a note holds no control character but the newline");
  const blank = note.lastIndexOf("\n\n"), lines = note.slice(blank + 2).split("\n");
  demand(blank >= 0 && lines.pop() === "" && lines.length, "a signed note is text, an empty line, and signature lines");
  demand(lines.length <= 100, "the note has more than the limit of 100 signatures");

  const fields = note.slice(0, blank).split("\n"), [origin, size, encoded, ...extensions] = fields;
  demand(fields.length >= 3 && !fields.includes(""), "a checkpoint is an origin, a size and a root, each on its line");
  demand(/^(0|[1-9]\d{0,18})$/.test(size) && BigInt(size) < 2n ** 63n, "the checkpoint's size must be a decimal below 2^63 without leading zeros");
  const root = fromBase64(encoded);
  demand(root?.length === 32, "the root must be 32 bytes in standard, padded base64");

  const signatures = [...new Set(lines)].map((line) => {
    const words = line.split(" "), data = words.length === 3 && fromBase64(words[2]);
    demand(words[0] === "—" && data?.length >= 5 && KEY_NAME.test(words[1]), "a signature line is an em dash, a name and base64");
    return { name: words[1], id: hex(data.slice(0, 4)), data: data.slice(4) };
  });
  return { text: note.slice(0, blank + 1), origin, size: BigInt(size), root: hex(root), extended: extensions.length > 0, signatures };
}

async function verifiesNote(key, data, note) {
  if (key.type === ED25519 || key.type === ECDSA) return key.verify(data, utf8(note.text));
  const time = data.slice(0, 8), signature = data.slice(8), tree = joined(eightBytes(note.size), unhex(note.root));
  if (!signature.length || time[0] >= 0x80) return false;
  if (key.type === COSIGNATURE) return key.verify(signature, utf8(`cosignature/v1\ntime ${number(time)}\n${note.text}`));
  if (note.extended) return false; // neither of the other types covers extension lines
  if (key.type === RFC6962) return note.origin === key.name && key.verify(signature, joined([0, 1], time, tree));
  const [name, origin] = [utf8(key.name), utf8(note.origin)];
  const message = joined(utf8("subtree/v1\n\0"), [name.length], name, time, [origin.length], origin, eightBytes(0n), tree);
  return name.length <= 255 && origin.length <= 255 && key.verify(signature, message);
}

async function openNote(note, key, asRegistry) {
  let signed = false;
  for (const { name, id, data } of note.signatures) {
    if (key.name ? name === key.name && id === key.id : id === (await idOf(name, ED25519, key.raw))) {
      demand(await verifiesNote(key, data, note), "a signature does not verify", BadSignature);
      signed = true;
    }
  }
  demand(signed, "the key has not signed it", BadSignature);
  checkEmptyTree(note);
  const head = { log: note.origin, size: note.size, root: note.root, isNote: true };
  if (!asRegistry) return head;
  // The name on a signature line is unsigned, so it must not say where the log's name begins.
  const name = key.name ?? note.origin.split("/")[0];
  demand(note.origin.startsWith(`${name}/`), `the note's origin is not ${name}/<log>, so it is of another log`);
  return { ...head, log: readLogName(note.origin.slice(name.length + 1)) };
}

// Under whichever keys signed it. `signers` holds those, in hex.
async function openHead(value, keys, asRegistry, which) {
  const row = readObject(value, "a head"), note = row.has("note") && parseNote(row.get("note")), opened = new Map();
  for (const key of keys) {
    try {
      opened.set(hex(key.raw), await (note ? openNote(note, key, asRegistry) : openRow(row, key)));
    } catch (error) {
      if (!(error instanceof BadSignature)) throw Object.assign(error, { key });
    }
  }
  demand(opened.size, `the ${which} head's signature does not verify under any key given`);
  return { ...opened.values().next().value, signers: [...opened.keys()] };
}
