const cases = [...document.querySelectorAll(".case")];
const controls = document.getElementById("controls");
const search = document.getElementById("search");
let texts;

function filter() {
  const tag = controls.elements.show.value;
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length) texts ??= cases.map((each) => each.textContent.toLowerCase());
  let shown = 0;
  cases.forEach((each, index) => {
    const wanted = each.dataset.tags.includes(tag) && words.every((w) => texts[index].includes(w));
    if (each.hidden === wanted) each.hidden = !wanted;
    shown += wanted;
  });
  document.getElementById("shown").value = `${shown} of ${cases.length} shown`;
}

controls.addEventListener("input", filter);
controls.addEventListener("submit", (event) => event.preventDefault());
filter();

document.getElementById("theme").addEventListener("click", () => {
  const style = document.documentElement.style;
  const dark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});
