// Every element is built with textContent, so a model's names never become markup.
const byId = id => document.getElementById(id);
const worker = new Worker("worker.js");
let model = null;
let turn = 0;

function add(parent, tag, text = "", properties = {}) {
  return Object.assign(parent.appendChild(document.createElement(tag)), { textContent: text }, properties);
}

function fill(id, items, addItem) {
  byId(id).replaceChildren();
  byId(id).closest("section").hidden = !items?.length;
  for (const item of items ?? []) addItem(byId(id), item);
}

const fields = () => [...byId("sizes").querySelectorAll("input")];

// `kind` is "shapes" for an input, or "dims" for a named size.
function offerSize(kind, name, value) {
  if (fields().some(field => field.dataset.kind === kind && field.name === name)) return;
  const label = add(byId("sizes"), "label", `${kind === "dims" ? "Size" : "Shape of"} ${name}`);
  const pattern = kind === "dims" ? "\\s*\\d{1,9}\\s*" : "\\s*(\\d{1,9}|\\?)(\\s*[,x]\\s*(\\d{1,9}|\\?))*\\s*";
  add(label, "input", "", { name, value, pattern, title: "Numbers with commas between them; ? leaves one open" }).dataset.kind = kind;
}

function convert(files) {
  if (!model || !byId("options").reportValidity()) return;
  const form = { shapes: Object.create(null), dims: Object.create(null), selfCheck: byId("selfCheck").checked };
  for (const id of ["layout", "target", "quantize"]) form[id] = Number(byId(id).value);
  for (const field of fields().filter(field => field.value.trim())) {
    const sizes = field.value.split(/[,x]/).map(size => size.trim() === "?" ? -1 : Number(size));
    form[field.dataset.kind][field.name] = field.dataset.kind === "dims" ? sizes[0] : sizes;
  }
  byId("status").textContent = `Converting ${model}…`;
  byId("download").hidden = true;
  worker.postMessage({ name: model, form, files, turn: ++turn });
}

function take(list) {
  const files = [...list];
  if (!files.length) return;
  model = (files.find(file => /\.onnx$/i.test(file.name)) ?? files[0]).name;
  byId("sizes").replaceChildren();
  convert(files);
}

const spelt = shape => shape.map(size => size < 0 ? "?" : size).join(",");

function addPort(table, port) {
  const row = add(table, "tr");
  for (const text of [port.name, port.type, `[${spelt(port.shape)}]`, port.isMoved ? "channels last" : ""]) add(row, "td", text);
}

worker.onerror = () => { byId("status").textContent = "The converter did not load. Serve this page over HTTP."; };
worker.onmessage = ({ data: result }) => {
  if (result.turn !== turn) return;
  for (const id of ["errors", "warnings"]) fill(id, result[id], (list, text) => add(list, "li", text));
  for (const id of ["inputs", "outputs"]) fill(id, result[id], addPort);
  fill("operators", result.operators?.sort((a, b) => b[1] - a[1]), (list, [name, count]) => add(list, "li", `${count} ${name}`));
  for (const { name, shape, isMoved } of result.inputs ?? []) {
    if (shape.includes(-1)) offerSize("shapes", name, spelt(isMoved ? [shape[0], shape.at(-1), ...shape.slice(1, -1)] : shape));
  }
  for (const message of result.errors) {
    for (const [, name] of message.matchAll(/--dim (\S+)=N/g)) offerSize("dims", name, "");
    for (const [, name] of message.matchAll(/--shape (\S+):/g)) offerSize("shapes", name, "");
  }
  if (result.errors.length) {
    byId("status").textContent = `${model} was refused.`;
    return;
  }
  const link = byId("download");
  URL.revokeObjectURL(link.href);
  Object.assign(link, { href: URL.createObjectURL(result.file), download: `${model.replace(/\.onnx$/i, "")}.tflite`, hidden: false });
  link.textContent = `Download ${link.download}`;
  const { verdict, checked, operators, reason } = result.selfCheck;
  const extent = verdict === "partly" ? `, ${checked} of ${operators} operators` : "";
  byId("status").textContent = `${model} became ${result.size.toLocaleString("en")} bytes. Self-check: ${verdict}${extent}${reason && `; ${reason}`}.`;
};

byId("files").onchange = event => take(event.target.files);
byId("options").onchange = () => convert();
byId("options").onsubmit = event => event.preventDefault();
document.ondragover = event => event.preventDefault();
document.ondrop = event => {
  event.preventDefault();
  take(event.dataTransfer.files);
};
