// Conveniences for the menu, the schedule and long lists. Every page works without them.

import { on } from "./dom.js";
import { hasDrafts } from "./drafts.js";
import "./forms.js";

function toggle(button, attribute) {
  button.setAttribute(attribute, button.getAttribute(attribute) !== "true");
}

on("click", "button.menu", button => toggle(button, "aria-expanded"));
on("click", "button.veil", button => toggle(button, "aria-pressed"));
on("click", "[data-dismiss]", button => button.parentElement.remove());
on("click", "[data-copy]", async button => {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected: copy it by hand";
  }
});

// An input with `data-sets` stands for the inputs of those names, such as the start of each school night.
function standsFor(input) {
  return input.dataset.sets.split(" ").map(name => input.form.elements[name]);
}

function showSharedValues(form) {
  for (const input of form.querySelectorAll("[data-sets]")) {
    const values = new Set(standsFor(input).map(each => each.value));
    input.value = values.size === 1 ? [...values][0] : (input.dataset.mixed ?? "");
  }
}

on("input", "form.schedule, form.budgets", (form, { target }) => {
  if (!target.dataset.sets) return showSharedValues(form);
  for (const input of standsFor(target)) input.value = target.value;
});
on("click", "[data-clear]", button => {
  for (const input of button.closest("fieldset").querySelectorAll("input[type=time]")) input.value = "";
});
document.querySelectorAll("form.schedule, form.budgets").forEach(showSharedValues);

// A search box shows the rows that match it. While it is empty, only rows with a setting of their own show.
function filterRows(search) {
  const text = search.value.trim().toLowerCase();
  const form = search.closest("form");
  const showsAll = form.querySelector("[data-show-all]").getAttribute("aria-pressed") === "true";
  for (const row of form.querySelectorAll("[data-words]")) {
    const isSet = "set" in row.dataset || !row.querySelector("input[type=radio]").checked;
    row.hidden = text ? !row.dataset.words.includes(text) : !(showsAll || isSet);
  }
}

on("input", "[data-filter]", filterRows);
on("keydown", "[data-filter]", (_, event) => event.key === "Enter" && event.preventDefault());
on("click", "[data-show-all]", button => {
  toggle(button, "aria-pressed");
  filterRows(button.closest("form").querySelector("[data-filter]"));
});
document.querySelectorAll("[data-filter]").forEach(filterRows);

function showPreset(menu) {
  for (const line of menu.form.querySelectorAll("[data-preset]")) line.hidden = line.dataset.preset !== menu.value;
}

on("change", "select[name=preset]", showPreset);
document.querySelectorAll("select[name=preset]").forEach(showPreset);

const timeZoneMenu = document.querySelector("[data-local-time-zone]");
const localTimeZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
if (timeZoneMenu && [...timeZoneMenu.options].some(option => option.value === localTimeZone)) {
  timeZoneMenu.value = localTimeZone;
}

// A page that waits for the box or for a parent loads itself again. It does not while that would lose something
// typed, a secret that is shown only once, or a section that the parent has opened.
const RELOAD_MS = 3000;
const IN_USE = ".reply, [aria-busy], .away-code, .to-copy, details[open][data-tapped]";
on("click", "summary", summary => summary.parentElement.setAttribute("data-tapped", ""));

function reload() {
  if (!hasDrafts() && !document.querySelector(IN_USE)) location.reload();
}

if (document.querySelector("[data-reload]")) {
  // While the box is out of reach, as in a network change, the page stays in place of the browser's error.
  setInterval(() => fetch("/static/shield.svg", { cache: "no-store" }).then(reload, () => {}), RELOAD_MS);
}

// A wait that may never end is marked with `data-follow`. The page is loaded again only when that value changes.
const followedIn = page => page.querySelector("[data-follow]")?.dataset.follow;

async function follow() {
  const reply = await fetch(location.href, { headers: { "X-Following": "yes" } });
  const latest = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (reply.ok && followedIn(latest) !== followedIn(document)) reload();
}

if (followedIn(document)) setInterval(() => document.hidden || follow().catch(() => {}), RELOAD_MS);

// The style sheet folds the menu away, and shows the helpers above, only when this script is there.
document.documentElement.classList.add("scripted");
