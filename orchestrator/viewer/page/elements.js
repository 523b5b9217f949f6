// Children that are strings become text nodes, so nothing that a model or a data set wrote is ever read as HTML.
export function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  for (const child of children) if (child) made.append(child);
  return made;
}

export const number = (value) => (value === null || value === undefined ? "none" : String(Number(value.toPrecision(3))));
