import { once } from 'node:events';
import { pipeline, Readable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { expect } from 'chai';
import type { Response } from 'express';
import { until } from '../support/wait.js';
import type { Call, Handler } from './support/frameworks.js';
import { leave, onEachFramework, openStream, paused, type Suite } from './support/site.js';

const failure = new Error('from the handler');
const thisFile = fileURLToPath(import.meta.url);
const sendFile: Handler = ({ res }) =>
  void (res as Response).sendFile(thisFile, { dotfiles: 'allow' });

const suite: Suite = (newSite, { handle, bare }) => {
  it('releases after a sendFile that starts once the client has left', async () => {
    const site = newSite();
    const { handler, entered, resume } = paused(sendFile);
    site.serve(site.lock(), handle(handler));
    await leave(await site.open(), await entered);
    resume();
    await site.expectAllReleased();
  });

  it('releases when a pipeline fails', async () => {
    const site = newSite();
    const source = openStream();
    site.serve(
      site.lock(),
      handle(({ res }) => pipeline(source, res, () => {})),
    );
    const client = await site.open();
    await until(() => client.received);
    source.destroy(failure);
    await site.expectAllReleased();
  });

  it('holds on when a pipe has handed the response back and the client then leaves', async () => {
    const site = newSite();
    const { handler, entered, resume } = paused(({ res }) => res.end());
    const prelude = handle(async ({ res, next }) => {
      Readable.from(['prelude']).pipe(res, { end: false });
      await once(res, 'unpipe');
      next();
    });
    site.serve(site.lock(), prelude, handle(handler));
    await leave(await site.open(), await entered);
    expect(await site.isHeld()).to.be.true;
    resume();
    await site.expectAllReleased();
  });

  const writeThenThrow = ({ res }: Call) => {
    res.write('half');
    throw failure;
  };

  it('releases at once when a handler throws in mid-response', async () => {
    const site = newSite();
    site.serve(site.lock({}, writeThenThrow));
    await site.open();
    await site.expectAllReleased();
  });

  it("holds across next('route'), until the next route answers", async () => {
    const site = newSite();
    const { handler, entered, resume } = paused();
    site.serve(
      site.lock({}, ({ next }) => Reflect.apply(next, undefined, ['route'])),
      site.ok,
    );
    site.serve(bare(handler));
    const answer = site.send();
    await entered;
    expect(await site.isHeld()).to.be.true;
    resume();
    await answer;
    await site.expectAllReleased();
  });
};

onEachFramework("Express's ways to respond", suite, 'express');
