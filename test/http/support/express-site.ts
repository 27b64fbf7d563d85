import type express from 'express';
import type { LockerOptions } from '../../../src/index.js';
import type { App } from './framework.js';
import { frameworks } from './frameworks.js';
import { Site } from './site.js';

/** Makes sites whose `app` the test builds with Express's own API, and closes them after it. */
export function useExpress(make: typeof express) {
  const sites: Site[] = [];
  afterEach(() => Promise.all(sites.splice(0).map((site) => site.close())));
  return (lockerOptions?: LockerOptions) => {
    // Express logs no errors in this mode.
    const app = make().set('env', 'test');
    const createApp = () => ({ listener: () => app }) as unknown as App;
    const framework = frameworks.find(({ family }) => family === 'express')!;
    const site = new Site({ ...framework, createApp }, lockerOptions);
    sites.push(site);
    return { app, site, locker: site.locker };
  };
}
