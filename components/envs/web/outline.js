// The page as lines of text. Each thing that can be acted on gets a number, which is kept in data-baton.
() => {
  const lines = [];
  let count = 0;
  document.querySelectorAll("[data-baton]").forEach((element) => element.removeAttribute("data-baton"));
  const visit = (node) => {
    if (node.nodeType === Node.TEXT_NODE) {
      lines.push(node.textContent);
    } else if (node.nodeType === Node.ELEMENT_NODE && node.checkVisibility()) {
      if (!node.matches("a[href], button, input, select, textarea, summary, [onclick], [role=button]")) {
        return node.childNodes.forEach(visit);
      }
      node.dataset.baton = ++count;
      const kind = node.matches("a") ? "link" : node.matches("input") ? node.type : node.tagName.toLowerCase();
      const label = node.ariaLabel || node.labels?.[0]?.innerText || node.innerText || node.placeholder || "";
      const value = node.matches("[type=checkbox], [type=radio]") ? node.checked : node.value;
      lines.push(`[${count}] ${kind}: ${label}${node.matches("input, select, textarea") ? ` = ${value}` : ""}`);
    }
  };
  if (document.body) visit(document.body);
  return lines.map((line) => line.replace(/\s+/g, " ").trim()).filter(Boolean).join("\n");
}
