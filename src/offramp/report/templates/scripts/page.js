// What the page's other scripts share, and its downloads.

const WHOLE_NAME = 30; // characters; a longer name may break
const PRINT_WIDTH = 700; // pixels between the margins of A4

const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

function addButton(parent, textContent, onclick, title = "") {
  return parent.appendChild(make("button", {textContent, onclick, title}));
}

async function unpacked(element) {
  const bytes = Uint8Array.from(atob(element.dataset.gzip), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).blob();
}

const parsed = async (element) => JSON.parse(await (await unpacked(element)).text());

function save(name, content) {
  const link = make("a", {download: name, href: URL.createObjectURL(content)});
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

// A browser would break a name such as CAM-A1-01 at its hyphens, and 30 % at its space.
function keepNamesWhole(element) {
  const pieces = element.textContent.split(/(\S+-\S+|\S+ %\S*)/);
  if (pieces.length === 1) return;
  element.replaceChildren(...pieces.map((textContent, at) =>
    at % 2 && textContent.length <= WHOLE_NAME ? make("span", {textContent, className: "name"}) : textContent));
}

for (const link of document.querySelectorAll("a[data-gzip]")) {
  link.addEventListener("click", async (event) => {
    event.preventDefault();
    save(link.download, await unpacked(link));
  });
}
document.querySelectorAll("h1, .lead, .notice, .note, section > p:not(.downloads), pre").forEach(keepNamesWhole);
