// Converts off the page's thread. A message has the model's name, the options, and any new files.
importScripts("converter.js");
const loaded = loadConverter();

async function convert({ name, form, files }) {
  const converter = await loaded;
  if (files) converter.ccall("forget_files");
  for (const file of files ?? []) {
    const bytes = new Uint8Array(await file.arrayBuffer());
    const address = converter.ccall("add_file", "number", ["string", "number"], [file.name, bytes.length]);
    converter.HEAPU8.set(bytes, address);
  }
  const result = JSON.parse(converter.ccall("convert_file", "string", ["string", "string"], [name, JSON.stringify(form)]));
  return { ...result, file: new Blob([converter.HEAPU8.slice(result.address, result.address + result.size)]) };
}

let last = Promise.resolve();
onmessage = ({ data }) => {
  last = last
    .then(() => convert(data))
    .catch(error => ({ errors: [`the converter stopped; the model may be too large for a page (${error})`] }))
    .then(result => postMessage({ ...result, turn: data.turn }));
};
