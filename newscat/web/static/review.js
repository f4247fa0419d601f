// Shows one question at a time, and advances only after the server has stored its answer.
const DOUBLE_CLICK_MILLISECONDS = 600;
const TIMEOUT_MILLISECONDS = 30_000;
const cards = [...document.querySelectorAll(".question")];
const [outcome, undo, more] = ["outcome", "undo", "more"].map((id) => document.getElementById(id));
const wasStored = []; // One per completed card: whether it wrote a label.
const skipRequests = [];
const token = crypto.getRandomValues(new Uint32Array(4)).join(); // Identifies this page's answers for undo.
let isRequestPending = false;
let isPointerInput = false;

class RequestError extends Error {}

function showOutcome(message, isError = false) {
  outcome.className = isError ? "bad" : "soft";
  outcome.textContent = message;
}

function showCurrentCard(message) {
  const card = cards[wasStored.length];
  for (const other of cards) other.hidden = other !== card;
  card.querySelector(".other-answer")?.reset();
  card.focus({ preventScroll: true });
  undo.hidden = !wasStored.length;
  showOutcome(message);
  if (!message) return;
  const { top, bottom } = card.getBoundingClientRect();
  if (top < 0 || bottom > innerHeight) card.scrollIntoView();
  if (!isPointerInput) return;
  // The second click of a double click, or of a double tap, would act on a question that nobody has read.
  const controls = [card.querySelector("fieldset"), undo].filter(Boolean);
  for (const control of controls) control.disabled = true;
  setTimeout(() => controls.forEach((control) => (control.disabled = false)), DOUBLE_CLICK_MILLISECONDS);
}

// Throws a RequestError whose message is for the user.
async function sendRequest(card, action, fields = {}) {
  const response = await fetch(`${card.dataset.api}/${action}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ scope: card.dataset.scope, ...fields }),
    keepalive: true,
    signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS),
  }).catch(() => null);
  if (response?.status === 204) return null;
  if (response?.status === 401) throw new RequestError("You are signed out. Reload the page to sign in.");
  const body = await response?.json().catch(() => null);
  if (response?.ok && body) return body;
  throw new RequestError(body?.detail ?? "The server did not answer. Check the connection and try again.");
}

async function runExclusively(failurePrefix, action) {
  if (isRequestPending) return;
  isRequestPending = true;
  try {
    await action();
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    showOutcome(`${failurePrefix} ${error.message}`, true);
  } finally {
    isRequestPending = false;
  }
}

async function saveAnswer(card, category) {
  const answer = await sendRequest(card, "answer", { category, token });
  wasStored.push(answer.stored);
  showCurrentCard(
    answer.stored ? `Saved as ${answer.category}.` : `Someone has already put it in ${answer.category}, which stays.`,
  );
}

// A skip writes no label, so the next question need not wait for it.
function skipQuestion(card) {
  const showFailure = (error) => showOutcome(`The skip is not saved. ${error.message}`, true);
  skipRequests.push(sendRequest(card, "skip").catch(showFailure));
  wasStored.push(false);
  showCurrentCard("Skipped.");
}

async function goBack() {
  const card = cards[wasStored.length - 1];
  await Promise.all(skipRequests);
  const { withdrawn } = await sendRequest(card, "undo", { token });
  const isReplaced = wasStored.pop() && !withdrawn;
  if (isReplaced) showCurrentCard("Someone has changed that label since, so it stays.");
  else showCurrentCard(withdrawn ? "The answer is taken back." : "Here is the previous question.");
}

document.addEventListener("pointerdown", () => (isPointerInput = true), { capture: true });
document.addEventListener("keydown", () => (isPointerInput = false), { capture: true });

for (const card of cards.slice(0, -1)) {
  card.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
  });
  card.addEventListener("submit", (event) => {
    event.preventDefault();
    if (isRequestPending || card.hidden) return;
    if (event.target.matches(".skip-form")) return skipQuestion(card);
    const category = new FormData(event.target, event.submitter).get("category");
    runExclusively("Not saved.", () => saveAnswer(card, category));
  });
}

undo?.addEventListener("click", (event) => event.detail > 1 || runExclusively("Not taken back.", goBack));
more?.addEventListener("click", async (event) => {
  event.preventDefault();
  await Promise.all(skipRequests);
  location.assign(more.href);
});

if (cards.length) showCurrentCard("");
