// Sends the whole form after each edit, and replaces only what the server writes. No field is replaced.
const byId = (id) => document.getElementById(id);
const form = byId("case"), slider = byId("slider"), along = byId("along");
const letters = form.querySelectorAll("[data-letter]"), written = new Map();
let steps, lookup, isAsking = false, isStale = false, typing;

async function post(what, signal) {
  const body = new URLSearchParams(new FormData(form));
  const response = await fetch(`${form.dataset.path}/${what}`, { method: "POST", body, signal });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

// One request at a time, so that a dragged slider leaves no queue behind it.
async function refresh() {
  clearTimeout(typing);
  lookup?.abort();
  form.classList.add("waiting");
  for (const part of form.querySelectorAll("[data-along]")) part.hidden = part.dataset.along !== along.value;
  isStale = true;
  if (isAsking) return;
  isAsking = true;
  try {
    while (isStale) {
      isStale = false;
      show(await (await post("update")).json());
    }
    form.classList.remove("waiting");
  } catch (error) {
    fail(error);
  }
  isAsking = false;
}

function fail(error) {
  const isGone = error instanceof TypeError;
  byId("status").textContent = `This is not up to date. ${isGone ? "The review has stopped." : error.message}`;
}

function show(update) {
  const isNewCase = written.get("answer") !== update.parts.answer;
  for (const [id, html] of Object.entries(update.parts)) {
    if (written.get(id) !== html) byId(id).innerHTML = html;
    written.set(id, html);
  }
  if (isNewCase) written.delete("obstacles");
  if (!written.has("obstacles")) byId("obstacles").textContent = update.is_stuck ? "Looking for what stands in the way…" : "";
  if (isStale) return;
  for (const message of form.querySelectorAll(".error")) {
    const name = message.id.replace(/-error$/, "");
    message.textContent = update.errors[name] ?? "";
    byId(name).setAttribute("aria-invalid", name in update.errors);
  }
  steps = update.slider;
  slider.hidden = !steps;
  if (steps) {
    slider.max = steps.values.length - 1;
    slider.value = steps.at;
    slider.setAttribute("aria-valuetext", steps.labels[steps.at]);
  }
  byId("status").textContent = update.status;
  byId("no-letter").textContent = update.no_letter ?? "";
  for (const button of letters) button.disabled = Boolean(update.no_letter);
  if (update.is_stuck && !written.has("obstacles")) showObstacles();
}

async function showObstacles() {
  lookup = new AbortController();
  try {
    written.set("obstacles", await (await post("obstacles", lookup.signal)).text());
    byId("obstacles").innerHTML = written.get("obstacles");
  } catch (error) {
    if (error.name !== "AbortError") fail(error);
  }
}

form.addEventListener("input", ({ target }) => {
  if (target === slider) byId(along.value).value = steps.values[slider.value];
  if (target.type !== "text") return refresh();
  form.classList.add("waiting");
  clearTimeout(typing);
  typing = setTimeout(refresh, 250);
});

form.addEventListener("submit", (event) => {
  if (event.submitter?.hasAttribute("data-letter")) return;
  event.preventDefault();
  refresh();
});

form.addEventListener("click", ({ target: { dataset } }) => {
  if ("keep" in dataset) {
    form.elements.kept.value = dataset.keep;
    byId("letter").focus();
  } else if ("try" in dataset) {
    const values = JSON.parse(dataset.try);
    for (const { value: name } of along.options) byId(name).value = values[name] ?? "";
    along.value = Object.keys(values)[0] ?? along.value;
    along.focus();
  } else return;
  refresh();
});

refresh();
