import { Body, ClassSerializerInterceptor, Controller, Module, Post } from '@nestjs/common';
import { ValidationPipe, type NestApplicationOptions } from '@nestjs/common';
import { NestFactory, Reflector } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Exclude, Type } from 'class-transformer';
import { IsInt } from 'class-validator';
import type { Lock } from 'reqlock';
import { CurrentLock, Idempotent, LockAction } from 'reqlock/nestjs';
// The test copies it from docs/nestjs.md.
import { AppModule } from './app.module.js';

class RefundDto {
  @Type(() => Number) @IsInt() id!: number;
}

class Refund {
  @Exclude() secret = 'not for the client';
  constructor(readonly holding: readonly string[]) {}
}

@Controller('refunds')
class RefundsController {
  @LockAction({ key: 'order:<body.id>' })
  @Idempotent({ scope: 'shop' })
  @Post()
  create(@Body() _dto: RefundDto, @CurrentLock() lock: Lock) {
    return new Refund(lock.keys);
  }
}

@Module({ imports: [AppModule], controllers: [RefundsController] })
class MainModule {}

async function main() {
  const options: NestApplicationOptions = { logger: ['error', 'warn'] };
  const app = await (process.env.PLATFORM === 'Fastify'
    ? NestFactory.create(MainModule, new FastifyAdapter(), options)
    : NestFactory.create(MainModule, options));
  app.useGlobalGuards({
    canActivate: (context) => !!(context.switchToHttp().getRequest().user = { id: 7 }),
  });
  app.useGlobalPipes(new ValidationPipe({ transform: true, whitelist: true }));
  app.useGlobalInterceptors(new ClassSerializerInterceptor(app.get(Reflector)));
  await app.enableShutdownHooks().listen(0, '127.0.0.1');
  console.log(await app.getUrl());
}
void main();
