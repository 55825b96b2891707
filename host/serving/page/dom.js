// Making and changing elements. Text only ever enters the page as text, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `icons.svg#${name}`);
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.append(use);
  return svg;
}

// A screen reader announces every change, even to the same words.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Children that are in place already are left alone, so that they keep the keyboard's focus.
export function setChildren(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  children.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
}

export function setOptions(select, options) {
  const [chosen, signature] = [select.value, JSON.stringify(options)];
  if (select.dataset.options === signature) return;
  select.dataset.options = signature;
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value, false, value === chosen)));
}

let toastTimer;

export function toast(text) {
  byId("toast").replaceChildren(element("p", {}, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), 4000 + 50 * text.length);
}

// Whether the dialog was closed by its button of the value "yes".
export function agreed(dialog) {
  dialog.returnValue = "";
  dialog.querySelector("[data-closes]").onclick = () => dialog.close();
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

export function confirmed(question, verb) {
  byId("question-title").textContent = question;
  byId("question").querySelector(".primary").textContent = verb;
  return agreed(byId("question"));
}
