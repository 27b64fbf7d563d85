import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import { createTypeScriptImportResolver } from 'eslint-import-resolver-typescript';
import { importX } from 'eslint-plugin-import-x';
import globals from 'globals';
import tseslint from 'typescript-eslint';

/** The parts of src/, from the top down. A part imports only from the rows below its own. */
const LAYERS = [
  ['index.ts', 'adapters', 'cli', 'postgres'],
  ['action/decorator.ts', 'opentelemetry.ts'],
  ['locker.ts'],
  ['idempotency'],
  ['http', 'action/method.ts'],
  ['action/action.ts'],
  ['keys', 'core'],
  ['options', 'waiting'],
  ['errors.ts', 'lock.ts'],
  ['stores'],
  ['support'],
];

const inSrc = (parts) => parts.map((part) => `./src/${part}`);
const zone = (target, from, message) => ({ target: inSrc(target), from: inSrc(from), message });
const allBut = (...parts) => LAYERS.flat().filter((part) => !parts.includes(part));

const ZONES = [
  ...LAYERS.flatMap((row, depth) =>
    row.map((part) => {
      const above = LAYERS.slice(0, depth + 1).flat();
      const others = above.filter((other) => other !== part);
      return zone([part], others, 'This import points against the layers of docs/architecture.md.');
    }),
  ),
  zone(
    allBut('locker.ts', 'cli', 'stores'),
    ['stores/redis'],
    'Only locker.ts and cli/ name the Redis store.',
  ),
  zone(['stores/memory'], ['stores/redis'], 'One store does not import another.'),
  zone(['stores/redis'], ['stores/memory'], 'One store does not import another.'),
];

const FRAMEWORKS = {
  regex: '^(express|koa|fastify|hono|rxjs|@hono/.*|@nestjs/.*)(/|$)',
  message: 'Only adapters/ knows a framework.',
};
const FRAMEWORK_VALUES = {
  regex: '^(express|koa|fastify)(/|$)',
  allowTypeImports: true,
  message: 'Import types only.',
};
const IOREDIS = { regex: '^ioredis(/|$)', message: 'Only stores/redis/ioredis/ knows ioredis.' };

function forbid(files, ...patterns) {
  return { files, rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns }] } };
}

export default defineConfig(
  { ignores: ['dist', '**/target', '**/node_modules'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { eqeqeq: 'error' } },
  {
    files: ['{test,examples}/**/*.{ts,mts,cts}'],
    extends: [tseslint.configs.recommended],
    // Chai's assertions, such as `.to.be.true`, are bare expressions.
    rules: {
      '@typescript-eslint/no-unused-expressions': 'off',
      // Express knows an error handler by the number of its parameters.
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_' }],
    },
  },
  { files: ['test/**'], languageOptions: { globals: globals.mocha } },
  {
    files: ['src/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { 'import-x': importX },
    settings: {
      'import-x/extensions': ['.ts'],
      'import-x/resolver-next': [createTypeScriptImportResolver()],
    },
    rules: {
      'import-x/no-cycle': ['error', { includeTypes: true, ignoreExternal: true }],
      'import-x/no-restricted-paths': ['error', { zones: ZONES }],
      '@typescript-eslint/consistent-type-imports': 'error',
      // A cancelled wait rejects with its signal's reason, which can be anything.
      '@typescript-eslint/prefer-promise-reject-errors': ['error', { allowThrowingUnknown: true }],
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
    },
  },
  forbid(['src/**'], FRAMEWORKS, IOREDIS),
  forbid(['src/adapters/**'], FRAMEWORK_VALUES, IOREDIS),
  forbid(['src/stores/redis/ioredis/**'], FRAMEWORKS),
);
