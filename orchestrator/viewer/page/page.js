// The list of groups and its filters. The address holds both, so that a view can be bookmarked.
import { element, number } from "./elements.js";
import { drawGroup } from "./group.js";

const REFRESH_MS = 2000;
const form = document.getElementById("filters");
const fields = form.elements;
const byId = (id) => document.getElementById(id);
const view = { page: 0, group: null, episodes: [], listed: "", latest: 0 };

async function get(path, parameters) {
  const response = await fetch(`${path}?${new URLSearchParams(parameters)}`);
  if (!response.ok) throw new Error(response.status === 401 ? "Open the link that `ui` has printed." : response.statusText);
  return response.json();
}

const filters = () => Object.fromEntries([...new FormData(form)].filter(([, value]) => value));

function remember() {
  const chosen = view.group === null ? {} : { group: view.group };
  history.replaceState(null, "", `${location.pathname}#${new URLSearchParams({ ...filters(), ...chosen })}`);
}

// Options are changed in place, since replacing them would close a menu that is open.
function offer(select, options) {
  for (const [value, label] of options) {
    const option = [...select.options].find((each) => each.value === value) ?? select.appendChild(new Option("", value));
    if (option.text !== label) option.text = label;
  }
}

async function refresh() {
  const ticket = ++view.latest;
  try {
    offer(fields.run, (await get("runs")).map((run) => [run.id, `${run.name} (${run.status})`]));
    if (!fields.run.value) {
      byId("count").textContent = "No run has rollouts yet.";
      return;
    }
    const found = await get("groups", { ...filters(), page: view.page });
    if (ticket !== view.latest) return;
    offer(fields.stop_reason, found.stop_reasons.map((reason) => [reason, reason]));
    const pages = found.pages > 1 ? `, page ${view.page + 1} of ${found.pages}` : "";
    byId("count").textContent = `${found.total.toLocaleString("en")} group${found.total === 1 ? "" : "s"}${pages}`;
    byId("previous").disabled = view.page === 0;
    byId("next").disabled = view.page + 1 >= found.pages;
    if (JSON.stringify(found) !== view.listed) {
      view.listed = JSON.stringify(found);
      byId("groups").replaceChildren(...found.groups.map(row));
      byId("curve").replaceChildren(...(found.curve.length ? [curve(found.curve)] : []));
    }
    if (view.group === null) await choose(found.groups[0]?.id ?? null);
  } catch (error) {
    byId("count").textContent = `The server does not answer. ${error.message}`;
  }
}

function row(group) {
  const scored = group.rewards.filter((reward) => reward !== null);
  const [least, most] = [Math.min(0, ...scored), Math.max(1, ...scored)];
  const marks = group.rewards.map((reward) => {
    const mark = element("i", { title: reward === null ? "unscored" : number(reward) });
    if (reward !== null) mark.style.background = `rgb(0 114 178 / ${(reward - least) / (most - least)})`;
    return mark;
  });
  const button = element(
    "button",
    { className: "row", ariaCurrent: String(group.id === view.group), onclick: () => choose(group.id) },
    element("span", { className: "about" }, element("span", {}, `step ${group.step}`), `mean reward ${number(group.mean)}`),
    element("span", { className: "prompt" }, group.prompt),
    element("span", { className: "marks" }, ...marks),
  );
  button.dataset.id = group.id;
  return button;
}

// One task's mean reward against the step.
function curve(points) {
  const shape = (name, attributes, ...children) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", name);
    for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
    made.append(...children);
    return made;
  };
  const [first, last, means] = [points[0][0], points.at(-1)[0], points.map(([, mean]) => mean)];
  const [least, most] = [Math.min(0, ...means), Math.max(1, ...means)];
  const places = points.map(([step, mean]) => [34 + (260 * (step - first)) / (last - first || 1), 62 - (54 * (mean - least)) / (most - least)]);
  return shape(
    "svg",
    { viewBox: "0 0 300 82", role: "img", "aria-label": "Mean reward against the step" },
    shape("polyline", { points: places.join(" ") }),
    ...places.map(([cx, cy]) => shape("circle", { cx, cy, r: 2 })),
    shape("text", { x: 0, y: 11 }, number(most)),
    shape("text", { x: 0, y: 65 }, number(least)),
    shape("text", { x: 34, y: 78 }, `step ${first}`),
    shape("text", { x: 294, y: 78, "text-anchor": "end" }, `step ${last}`),
  );
}

async function choose(id) {
  view.group = id;
  remember();
  for (const each of byId("groups").children) each.ariaCurrent = String(each.dataset.id === String(id));
  const episodes = id === null ? [] : await get("episodes", { run: fields.run.value, group: id });
  if (view.group !== id) return;
  view.episodes = episodes;
  draw();
}

function draw() {
  byId("group").replaceChildren(...drawGroup(view.episodes, fields.colour.value, followTask));
}

function followTask(task) {
  for (const name of ["first_step", "last_step", "least_reward", "most_reward", "stop_reason", "text"]) fields[name].value = "";
  Object.assign(view, { page: 0 });
  [fields.task.value, fields.order.value] = [task, "oldest"];
  remember();
  refresh();
}

form.onsubmit = (event) => event.preventDefault();
form.oninput = (event) => {
  if (event.target === fields.colour) {
    remember();
    draw();
  } else {
    Object.assign(view, { page: 0, group: null });
    refresh();
  }
};
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  byId(id).onclick = () => {
    view.page += step;
    refresh();
  };
}

const saved = new URLSearchParams(location.hash.slice(1));
for (const [name, value] of saved) {
  if (name === "run" || name === "stop_reason") offer(fields[name], [[value, value]]);
  if (name in fields) fields[name].value = value;
}
if (saved.has("group")) choose(Number(saved.get("group")));
for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
