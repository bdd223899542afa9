// Fetches a URL many times at once, and prints each body.

const [url, count] = process.argv.slice(2);
const requests = Array.from({ length: Number(count) }, () => fetch(url));
for (const response of await Promise.all(requests)) {
  process.stdout.write(await response.text());
}
