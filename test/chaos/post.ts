import { request, type Agent, type IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';

interface Post {
  port: number;
  path: string;
  agent: Agent;
  headers?: Record<string, string>;
  body?: string;
  signal?: AbortSignal;
}

/** Resolves as soon as the last byte has come. Rejects if the connection fails. */
export async function post({ body, ...options }: Post) {
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    request({ host: '127.0.0.1', method: 'POST', ...options }, resolve)
      .on('error', reject)
      .end(body);
  });
  const content = await text(response);
  const code: string | undefined = /"code":"(\w+)"/.exec(content)?.[1];
  return { status: response.statusCode!, headers: response.headers, body: content, code };
}
