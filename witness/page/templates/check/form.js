// The form. Whatever comes from a file or a key enters the page as text.

const SHOWN_PIECES = 100;
const part = (name) => document.getElementById(`check-${name}`);
const onThisPage = [...document.querySelectorAll('a[download][href^="data:application/json"]')];
let turn = 0; // a result is shown only while the form says what it was made from

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  const escaped = (text) => text.replace(UNPRINTABLE, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);
  made.append(...children.map((child) => (typeof child === "string" ? escaped(child) : child)));
  return made;
}

function box(tone, title, ...children) {
  const icon = document.querySelector(".icon").cloneNode(true);
  icon.firstChild.setAttribute("href", `#i-${tone}`);
  return element("div", `notice result ${tone}`, element("h3", "", icon, element("span", "", ...title)), ...children);
}

const cut = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);

function shown({ proved, reason, kind, log, summary, heads, keys, limits }, place) {
  if (!proved) {
    const why = element("p", "", element("strong", "", "Why: "), `${cut(reason, 600)}.`);
    return proved === false
      ? box("suspect", [`${place}Not proved`], why, element("p", "small", "This accuses nobody, and does not show that the log is honest."))
      : box("unchecked", [`${place}Cannot check`], why, element("p", "small", "This says nothing about the file, either way."));
  }
  const facts = [
    ...keys.map((key) => ["Key", element("code", "", cut(key.text, 300))]),
    ...heads.map((head) => ["Head", element("code", "", `size ${head.size}, root ${head.root}`)]),
    ["Does not prove", element("ul", "", ...limits.map((limit) => element("li", "", limit)))],
  ];
  const listed = facts.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]);
  const title = [`${place}Proved: ${kind} in the log `, element("bdi", "", cut(log, 300))];
  return box("diverged", title, element("p", "", summary), element("dl", "facts", ...listed));
}

async function check() {
  const mine = ++turn, link = onThisPage[part("source").value];
  part("results").replaceChildren(element("p", "", "Checking…"));
  const file = link ? new Blob([fromBase64(link.href.split(",")[1])]) : part("file").files[0];
  const results = await checkFile(file, part("keys").value, part("one-log").checked);
  if (mine !== turn) return;
  const rank = ([, result]) => [true, null, false].indexOf(result.proved), several = results.length > 1;
  const first = [...results.entries()].sort((one, other) => rank(one) - rank(other)).slice(0, SHOWN_PIECES);
  const count = (proved) => results.filter((result) => result.proved === proved).length;
  const tally = `Of ${results.length} pieces: ${count(true)} proved, ${count(false)} not proved, ${count(null)} not checked.`;
  part("results").replaceChildren(
    ...(several ? [element("p", "lead", tally, results.length > first.length ? ` Here are ${first.length}.` : "")] : []),
    ...first.map(([at, result]) => shown(result, several ? `Piece ${at + 1}. ` : "")),
  );
}

function changed() {
  turn += 1;
  part("results").replaceChildren();
  part("file").hidden = part("source").value !== "";
  part("several").hidden = !part("keys").value.trim().includes("\n");
  if (part("several").hidden) part("one-log").checked = false;
}

part("source").prepend(...onThisPage.map((link, at) => new Option(`On this page: ${link.download}`, at)));
part("source").selectedIndex = 0;
part("source").hidden = !onThisPage.length;
part("fields").addEventListener("input", changed);
part("run").addEventListener("click", check);
changed();
part("absent").hidden = true;
part("fields").hidden = false;
