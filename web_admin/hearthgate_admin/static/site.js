// Every page works without this. With it, a refused form keeps what was typed, and a saved one its place.

const on = (type, selector, act) =>
  document.addEventListener(type, event => {
    const target = event.target.closest(selector);
    if (target) act(target, event);
  });

function complain(form, text) {
  const note = form.querySelector(".note") ?? form.appendChild(document.createElement("p"));
  Object.assign(note, { className: "note bad", role: "alert", textContent: text });
}

on("submit", "form[method=post]", async (form, event) => {
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return event.preventDefault();
  if ("download" in form.dataset) return;
  event.preventDefault();
  const fields = new FormData(form, event.submitter);
  const body = form.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields);
  try {
    // A button may be named "action", which hides the property.
    const reply = await fetch(event.submitter?.getAttribute("formaction") ?? form.getAttribute("action"), { method: "POST", body, headers: { Accept: "application/json" } });
    if (reply.redirected) return location.assign(reply.url);
    const { error, go_to } = await reply.json();
    if (error) complain(form, error);
    else if (go_to) location.assign(go_to);
    else location.reload();
  } catch {
    complain(form, "The box did not answer. Try again.");
  }
});

const toggle = (button, attribute) => button.setAttribute(attribute, button.getAttribute(attribute) !== "true");
on("click", "button.menu", button => toggle(button, "aria-expanded"));
on("click", "button.veil", button => toggle(button, "aria-pressed"));
on("click", "[data-dismiss]", button => button.parentElement.remove());

on("click", "[data-fill]", button => {
  const inputs = [...button.closest("fieldset").querySelectorAll("input")];
  const days = Number(button.dataset.fill);
  if (days) inputs.slice(2, 2 * days).forEach((input, index) => (input.value = inputs[index % 2].value));
  else inputs.forEach(input => (input.value = ""));
});

const zones = document.querySelector("[data-local-zone]");
const here = Intl.DateTimeFormat().resolvedOptions().timeZone;
if (zones && [...zones.options].some(option => option.value === here)) zones.value = here;
document.documentElement.classList.add("scripted");
