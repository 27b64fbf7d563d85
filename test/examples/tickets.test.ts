import { expect } from 'chai';
import { describeWithRedis } from '../support/redis-server.js';
import { Program } from './program.js';

describeWithRedis('the ticket example', () => {
  it('sells each seat once and loses no hold, across a redeployment', async function () {
    this.timeout(60_000);
    // The holds are longer than usual, so that they outlast a redeployment on a busy machine.
    const example = new Program('examples/tickets/main.js', { HOLD_MS: '8000' });
    expect(await example.exited, example.output).to.equal(0);
    const lines = Array.from(example.output.matchAll(/^(.+): (\d+)$/gm));
    const report = Object.fromEntries(lines.map(([, what, count]) => [what, Number(count)]));
    expect(report).to.include({
      'Seats sold': 30,
      'Seats sold twice': 0,
      'Holds that were lost': 0,
      'Abandoned seats that were sold after their hold had ended': report['Abandoned seats'],
    });
    expect(report['Abandoned seats']).to.be.at.least(3);
    expect(report['Refused requests for a hold']).to.be.at.least(70);
    expect(report['Holds that were used after their instance had exited']).to.be.above(0);
  });
});
