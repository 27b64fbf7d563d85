import { Controller, Inject, Module, Param, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { LockAction, type Locker } from 'reqlock';
// The test copies it from docs/recipes.md.
import { LOCKER, OrdersModule, OrdersService } from './orders';

@Controller('orders')
class OrdersController {
  constructor(
    private readonly orders: OrdersService,
    @Inject(LOCKER) private readonly locker: Locker,
  ) {}

  @Post(':id')
  confirm(@Param('id') id: string) {
    return this.orders.confirm(id);
  }

  @LockAction((self) => self.locker, { key: 'ship:<args[0]>', fallback: 'queue' })
  @Post(':id/ship')
  async ship(@Param('id') id: string) {
    return { shipped: id };
  }

  queue(id: string) {
    return { queued: id };
  }
}

@Module({ imports: [OrdersModule], controllers: [OrdersController] })
class AppModule {}

void NestFactory.create(AppModule, { logger: ['error'] }).then((app) =>
  app.listen(process.env.PORT!, '127.0.0.1'),
);
