// Keys, drafts and news. Every page is whole without this file; an element says by `data-key` which key presses it.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const one = (selector, root = document) => root.querySelector(selector);
const page = document.body.dataset;
const isField = (element) => element.matches("textarea, select, input:not([type=checkbox], [type=file])");

// A refusal answers a POST, which loading the page again must not repeat.
if (one("#refusal") && page.here) history.replaceState(null, "", page.here);

// Drafts: typed text stays in this browser until the server says that it is saved.

const draftKey = (name) => `draft/${page.me}/${name}`;

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // turned off, or full
  }
}

function keepDraft(box) {
  const seen = box.form.elements.seen;
  const [key, shown] = [draftKey(box.dataset.draft), seen.value];
  const refused = "refused" in box.dataset;
  const store = () => {
    const changed = refused || box.value !== box.defaultValue;
    const kept = withStorage((it) => {
      changed ? it.setItem(key, JSON.stringify({ text: box.value, seen: seen.value })) : it.removeItem(key);
      return true;
    });
    window.onbeforeunload = changed && !kept ? (event) => event.preventDefault() : null;
  };
  const draft = withStorage((it) => JSON.parse(it.getItem(key)));
  const banner = one("[data-restored]", box.form);
  if (refused) store();
  else if (draft && draft.text !== box.value) {
    box.value = draft.text;
    if (banner) {
      seen.value = draft.seen; // so that a draft of an older revision is refused, with what changed since
      banner.hidden = false;
    }
  }
  one("[data-discard]", box.form)?.addEventListener("click", () => {
    [box.value, seen.value, banner.hidden] = [box.defaultValue, shown, true];
    store();
    box.focus();
  });
  box.addEventListener("input", store);
}

if (page.saved) withStorage((it) => it.removeItem(draftKey(page.saved)));
all("[data-draft]").forEach(keepDraft);
for (const link of all("[data-drafts]")) {
  const held = withStorage((it) => Object.keys(it).some((key) => key.startsWith(draftKey(link.dataset.drafts))));
  if (held && !one(".editor")) link.classList.add("drafted");
}

// The editor.

const editor = one(".editor textarea");

function placeCaret(box) {
  const lines = box.value.split("\n");
  const line = Math.min(Math.max(Number(box.dataset.line), 1), lines.length);
  const at = lines.slice(0, line - 1).join("\n").length + (line > 1) + lines[line - 1].search(/\S|$/);
  box.focus();
  box.setSelectionRange(at, at);
  box.scrollTop = line * parseFloat(getComputedStyle(box).lineHeight) - box.clientHeight / 3;
}

function showPlace() {
  const place = one("[data-place]");
  if (place) place.textContent = `Line ${editor.value.slice(0, editor.selectionStart).split("\n").length}`;
}

function indent(event) {
  if (event.shiftKey || event.altKey || event.isComposing) return;
  const line = editor.value.slice(0, editor.selectionStart).split("\n").pop();
  const text = { Tab: /^\t/m.test(editor.value) ? "\t" : "    ", Enter: `\n${line.match(/^[ \t]*/)[0]}` }[event.key];
  if (!text || (event.key === "Tab" && editor.selectionStart !== editor.selectionEnd)) return;
  // Unlike setRangeText, this keeps the browser's own undo.
  if (document.execCommand("insertText", false, text)) event.preventDefault();
}

if (editor) {
  placeCaret(editor);
  showPlace();
  document.addEventListener("selectionchange", showPlace);
} else if (one("[data-row]")) one("[data-row]").focus({ preventScroll: true });
else one("#work")?.focus({ preventScroll: true });
one("[data-select][autofocus]")?.select();

// Keys.

function moveAmong(elements, from, step) {
  return elements[Math.min(Math.max(elements.indexOf(from) + step, 0), elements.length - 1)];
}

function showFlag(flag) {
  if (!flag) return;
  const file = flag.closest("details");
  if (file) file.open = true;
  flag.focus({ preventScroll: true });
  flag.scrollIntoView({ block: "center" });
}

function reload() {
  sessionStorage.setItem("scroll", one("#work")?.scrollTop ?? 0);
  location.reload();
}

const row = (step) => moveAmong(all("[data-row]"), document.activeElement, step).focus();
const tab = (step) => moveAmong(all(".tabs a"), one(".tabs [aria-current]"), step)?.click();
const commands = {
  ...(one("[data-row]") && { j: () => row(1), ArrowDown: () => row(1), k: () => row(-1), ArrowUp: () => row(-1) }),
  "]": () => tab(1),
  "[": () => tab(-1),
  l: reload,
  n: () => {
    const flags = all("[data-flag]");
    showFlag(flags[(flags.indexOf(document.activeElement) + 1) % flags.length]);
  },
};

function onFieldKey(event, dialog) {
  const field = event.target;
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    field.form.requestSubmit(one("[data-default]", field.form));
  } else if (event.key === "Escape") {
    event.preventDefault();
    if (dialog) one("button", dialog).focus();
    else if (one("[data-leave]")) one("[data-leave]").click();
    else field.blur();
  } else if (field === editor && one("[data-place]")) indent(event);
}

document.addEventListener("keydown", (event) => {
  const dialog = one("dialog[open]");
  if (isField(event.target)) return onFieldKey(event, dialog);
  if (editor && !dialog && event.key === "Enter" && (event.ctrlKey || event.metaKey)) return editor.form.requestSubmit();
  if (event.metaKey || ((event.ctrlKey || event.altKey) && /^\w/.test(event.key))) return; // AltGr types [ and ]
  if (event.key === "Escape" && !dialog) return one("[data-leave]")?.click();
  if (!dialog && commands[event.key]) {
    event.preventDefault();
    return commands[event.key]();
  }
  const target = all("[data-key]").find((it) => it.dataset.key === event.key && it.closest("dialog") === dialog);
  // A key that is held down must not decide the next candidate too.
  if (!target || event.repeat) return;
  event.preventDefault();
  // With the editor open, a letter that missed the box is no decision.
  if (editor && !dialog && target.matches("form button")) editor.focus();
  else if (isField(target)) target.focus();
  else target.click();
});

document.addEventListener("click", async (event) => {
  const target = event.target.closest("[data-opens], [data-jump], [data-points], [data-reload], [data-dismiss]");
  if (!target) return;
  event.preventDefault();
  const data = target.dataset;
  if (data.opens) document.getElementById(data.opens).showModal();
  else if (data.points) showFlag(all("[data-flag]").find((flag) => flag.dataset.flag === data.points));
  else if ("reload" in data) reload();
  else if ("jump" in data) {
    const heading = one(target.hash);
    heading.tabIndex = -1;
    heading.focus({ preventScroll: true });
    heading.scrollIntoView();
  } else {
    await fetch(`${page.root}/dismiss`, { method: "POST" });
    await askForNews();
  }
});

let leaving = false;
document.addEventListener("submit", (event) => {
  if ((event.submitter?.getAttribute("formmethod") ?? event.target.method) === "dialog") return;
  if (leaving) event.preventDefault();
  leaving = true;
  window.onbeforeunload = null;
});
window.addEventListener("beforeunload", () => (leaving = true));
window.addEventListener("pageshow", () => (leaving = false));
for (const select of all(".filters select")) select.addEventListener("change", () => select.form.requestSubmit());

for (const details of all("[data-load]")) {
  const load = async () => (one("[data-into]", details).innerHTML = await (await fetch(details.dataset.load)).text());
  details.addEventListener("toggle", load, { once: true });
}

// News. The end of a job loads the page again; another person's change is only announced, lest it be approved unseen.

let busy = Boolean(one(".job.busy"));
let tray = null;

async function askForNews() {
  const news = await fetch(`${page.root}/news?id=${encodeURIComponent(page.id ?? "")}`)
    .then((answer) => answer.json())
    .catch(() => null);
  if (leaving) return;
  one("#lost").hidden = Boolean(news);
  if (!news) return;
  const ended = busy && !news.busy;
  busy = news.busy;
  if (news.tray !== tray) one("#tray").innerHTML = tray = news.tray;
  const typing = editor || one("dialog[open]") || isField(document.activeElement);
  if (one("#changed") && news.people !== page.people) one("#changed").hidden = false;
  else if (!typing && ("work" in page ? news.work !== page.work : ended && one(".empty"))) reload();
}

async function poll() {
  if (!document.hidden) await askForNews();
  setTimeout(poll, busy ? 700 : 3000);
}

setTimeout(poll, 700);
if (one("#work")) one("#work").scrollTop = Number(sessionStorage.getItem("scroll"));
sessionStorage.removeItem("scroll");
