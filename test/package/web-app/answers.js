// What the handlers answer. This runs on every server, so it uses web standards only.
const TEST_URL = process.env.TEST_URL;
const bytesOf = (text) => new TextEncoder().encode(text);
const fail = () => Promise.reject(new Error('The handler has failed on purpose.'));

/** Tells the test how far the handler of a request has come. The test may hold it there. */
export async function reach(request, step) {
  const response = await fetch(`${TEST_URL}/${request.headers.get('x-id')}/${step}`);
  await response.text();
}

function streamOf(request) {
  async function* chunks() {
    yield bytesOf('first,');
    await reach(request, 'middle');
    yield bytesOf('last');
  }
  const source = chunks();
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await source.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
  });
}

function endlessStream() {
  let timer;
  return new ReadableStream({
    start: (controller) => (timer = setInterval(() => controller.enqueue(bytesOf('tick,')), 10)),
    cancel: () => clearInterval(timer),
  });
}

const OWN_HEADERS = [
  ['location', '/orders/7'],
  ['set-cookie', 'a=1'],
  ['set-cookie', 'b=2'],
];

const ANSWERS = {
  json: () => Response.json({ id: 7 }, { status: 201, headers: OWN_HEADERS }),
  text: () => new Response('Zoë'),
  bytes: () => new Response(new Uint8Array([0, 255, 1])),
  letters: () => new Response(bytesOf('Zoë')),
  blob: () => new Response(new Blob(['a,b'], { type: 'text/csv' })),
  form: () => new Response(new URLSearchParams({ id: '7' })),
  large: () => new Response('x'.repeat(200_000)),
  empty: () => new Response(null, { status: 204 }),
  // The headers of these two cannot be changed.
  redirect: () => Response.redirect('https://shop.example/orders/7', 303),
  proxied: (request) => fetch(`${TEST_URL}/${request.headers.get('x-id')}/upstream`),
  stream: (request) => new Response(streamOf(request)),
  endless: () => new Response(endlessStream()),
  broken: () => new Response(new ReadableStream({ pull: fail }, { highWaterMark: 0 })),
  echo: async (request) => Response.json(await request.json()),
  throws: fail,
};

export async function answer(request, kind) {
  await reach(request, 'start');
  return await ANSWERS[kind](request);
}
