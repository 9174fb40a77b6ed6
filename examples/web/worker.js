// Converts off the page's thread. A message has the model's name, the options, and any new files.
importScripts("converter.js", "jszip.js");
const loaded = loadConverter();

// Labels and vocabularies follow the model as an archive that is not compressed.
async function archiveOf(attachments) {
  const entries = Object.entries(attachments ?? {});
  const archive = new JSZip();
  for (const [name, text] of entries) archive.file(name, text, { date: new Date(Date.UTC(1980, 0)) });
  return entries.length ? archive.generateAsync({ type: "uint8array", compression: "STORE" }) : new Uint8Array();
}

async function convert({ name, form, files }) {
  const converter = await loaded;
  if (files) converter.ccall("forget_files");
  for (const [path, file] of files ?? []) {
    const bytes = new Uint8Array(await file.arrayBuffer());
    const address = converter.ccall("add_file", "number", ["string", "number"], [path, bytes.length]);
    converter.HEAPU8.set(bytes, address);
  }
  const result = JSON.parse(converter.ccall("convert_file", "string", ["string", "string"], [name, JSON.stringify(form)]));
  const model = converter.HEAPU8.slice(result.address, result.address + result.size);
  return { ...result, file: new Blob([model, await archiveOf(result.attachments)]) };
}

let last = Promise.resolve();
onmessage = ({ data }) => {
  last = last
    .then(() => convert(data))
    .catch(error => ({ errors: [`the converter stopped; the model may be too large for a page (${error})`] }))
    .then(result => postMessage({ ...result, turn: data.turn }));
};
