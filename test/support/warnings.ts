import sinon from 'sinon';

/** Call in a suite. The list has the process warnings of the current test, which stay unprinted. */
export function collectWarnings() {
  const warnings: string[] = [];
  let stub: sinon.SinonStub;
  beforeEach(() => {
    warnings.length = 0;
    stub = sinon.stub(process, 'emitWarning').callsFake((text) => void warnings.push(String(text)));
  });
  afterEach(() => stub.restore());
  return warnings;
}
