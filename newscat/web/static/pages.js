// Keyboard shortcuts and progressive enhancements. Every page works without this file.
const SCRIPT_HEADERS = { "X-Requested-With": "fetch" };
const REFRESH_MILLISECONDS = 700;

// Moves by `offset` from the focused item, or to the first item in the viewport if the focus is elsewhere.
function moveFocus(offset) {
  const links = [...document.querySelectorAll("[data-stop]")];
  const isInViewport = (link) => {
    const { top, bottom } = link.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  };
  const index = links.findIndex((link) => link.closest("li, tr").contains(document.activeElement));
  if (index >= 0 && isInViewport(links[index])) links[index + offset]?.focus();
  else (links.find((link) => link.getBoundingClientRect().top >= 0) ?? links.at(-1))?.focus();
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Enter" && (event.ctrlKey || event.metaKey) && target.matches("textarea")) {
    target.form.requestSubmit();
  } else if (target.matches("input, textarea, select")) {
    if (key === "Escape" && !target.closest("[popover]")) target.blur();
  } else if (!event.ctrlKey && !event.metaKey && !event.altKey) {
    if (key === "j" || key === "k") return moveFocus(key === "j" ? 1 : -1);
    const control = [...document.querySelectorAll("[data-key]")].find(
      (candidate) => candidate.dataset.key === key && !candidate.closest("[hidden]"),
    );
    // Ignore key repeat, which would label stories that the user has not read.
    if (!control || event.repeat) return;
    event.preventDefault();
    if (!control.matches("input, select")) return control.click();
    control.focus();
    control.select?.();
  }
});

function showFormError(form, message) {
  const error = Object.assign(document.createElement("p"), { className: "notice bad form-error", role: "alert" });
  error.textContent = message;
  form.append(error);
  error.scrollIntoView({ block: "nearest" });
}

// Submitting by script leaves the form as it was typed after an error, and keeps the scroll position.
async function submitForm(form, submitter) {
  const data = new FormData(form, submitter);
  const response = await fetch(submitter?.getAttribute("formaction") ?? form.getAttribute("action"), {
    method: "POST",
    headers: SCRIPT_HEADERS,
    body: form.enctype === "multipart/form-data" ? data : new URLSearchParams(data),
  });
  if (!response.ok && response.status !== 401) return (await response.json()).detail;
  const target = new URL(response.headers.get("Location") ?? location, location);
  if (target.pathname + target.search !== location.pathname + location.search) return location.assign(target);
  form.reset(); // Firefox would restore the typed values.
  location.reload();
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-async]") || event.submitter?.getAttribute("formmethod") === "get") return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  form.querySelector(".form-error")?.remove();
  const message = await submitForm(form, event.submitter).catch(() => "The server did not answer. Try again.");
  if (!message) return;
  form.ariaBusy = null;
  showFormError(form, message);
});

// The second click of a double click may land on the next page, where another action has taken the position.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("[data-async] button, [popovertarget]")) event.preventDefault();
});

// While the server marks something as pending, replace the live regions with their current versions.
async function refreshLiveRegions() {
  while (document.querySelector("[data-pending]")) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MILLISECONDS));
    const response = await fetch(location, { headers: SCRIPT_HEADERS }).catch(() => null);
    if (!response || response.status >= 500) continue;
    if (!response.ok) return location.reload();
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const region of document.querySelectorAll("[data-live]")) {
      const current = page.getElementById(region.id);
      if (!current) return location.reload();
      const isInUse = region.querySelector(":is(input, select):focus, :popover-open, [aria-busy]");
      if (!isInUse && region.innerHTML !== current.innerHTML) region.replaceChildren(...current.childNodes);
    }
  }
}
refreshLiveRegions();

const LANGUAGE_CODES = "ar bn cs da de el en es fa fi fr he hi hu id it ja ko nl no pl pt ro ru sv sw th tr uk ur vi zh";

async function fillChoices() {
  const fill = (id, pairs) => document.getElementById(id).append(...pairs.map(([value, text]) => new Option(text, value)));
  const languageNames = new Intl.DisplayNames("en", { type: "language" });
  fill("language-choices", LANGUAGE_CODES.split(" ").map((code) => [code, languageNames.of(code)]));
  const feeds = await (await fetch(document.getElementById("feed-choices").dataset.source)).json();
  const byTitle = Map.groupBy(feeds, (feed) => feed.title);
  const isTitleUnique = ({ title }) => title && byTitle.get(title).length === 1;
  fill("feed-choices", feeds.map((feed) => [isTitleUnique(feed) ? feed.title : feed.id, feed.title || feed.url]));
  fill("folder-choices", [...new Set(feeds.flatMap((feed) => feed.folders))].sort().map((name) => [name, name]));
}
document.getElementById("feed-choices")?.parentElement.addEventListener("focusin", fillChoices, { once: true });

for (const field of document.querySelectorAll("input[readonly]")) {
  field.addEventListener("focus", () => field.select());
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    const field = document.getElementById(button.dataset.copy);
    field.select();
    // The Clipboard API exists only over HTTPS and on loopback.
    const copying = navigator.clipboard?.writeText(field.value).then(() => true, () => false);
    button.textContent = (await copying) || document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
  });
}

addEventListener("pageshow", (event) => {
  if (!event.persisted) return;
  for (const form of document.querySelectorAll("form[aria-busy]")) form.ariaBusy = null;
  // Some browsers restore even a no-store page from their back/forward cache, after the session has ended.
  if (!document.querySelector("form[action$='/logout']")) return;
  document.body.replaceChildren();
  location.reload();
});

// Collapse the category tree on narrow screens.
if (matchMedia("(max-width: 50rem)").matches) document.querySelector(".tree")?.removeAttribute("open");
