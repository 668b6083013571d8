export async function traceAt(url, query) {
  const headers = { 'content-type': 'application/json' };
  return (await fetch(`${url}/trace`, { method: 'POST', headers, body: JSON.stringify(query) })).json();
}
