/** How a response has ended. */
export type Ending =
  | 'complete'
  /** The server gave it up, or its body failed. */
  | 'broken'
  /** The client left, and nothing will complete it. */
  | 'abandoned';

export interface ExchangeObserver {
  /** Nothing more will be written. The response's last bytes wait for the promise, if it gives one. */
  responseEnded?(ending: Ending, status: number): Promise<unknown> | void;
  /** The connection has closed before the response was complete. */
  clientLeft?(): void;
  /** Nobody reads the body any more, but the job that feeds it may go on. */
  bodyCutOff?(): void;
}

/** Middleware that has stopped waiting for its handler answers with such a status. */
export function isTimeout(status: unknown): boolean {
  return status === 408 || status === 503 || status === 504;
}

/** Names are in lower case. Null stands for a header that was set earlier, and then removed. */
export type HeaderChanges = Record<string, string | string[] | null>;

/** One request and its response. It tells when the response is done, and holds its last bytes. */
export interface Exchange {
  readonly method: string;
  /** How far the request's body has been read. */
  readonly requestBody: 'none' | 'unread' | 'reading' | 'read';
  /** Whether the client left while the application was reading its upload. */
  readonly isUploadCutOff: boolean;
  /** Whether something has made the call that ends the response. */
  readonly isAnswered: boolean;
  /** Whether the request needs no answer: it has one, or its client has left. */
  readonly isOver: boolean;
  readonly isClientGone: boolean;
  /** Whether the application has begun its answer, or has closed the connection itself. */
  readonly hasBegun: boolean;
  /** Undefined until the response's head or the stream for its body is there. */
  readonly status: number | undefined;
  /** Counts the writes that nobody may have read. They show that something is still at work. */
  readonly writes: number;
  /** A header of the request, by its name in lower case. */
  header(name: string): string | undefined;
  /** The observer hears only of what happens from now on. */
  observe(observer: ExchangeObserver): void;
  forget(observer: ExchangeObserver): void;
  /** Says that nothing will end the response once its client has left. */
  expectNoEnd(): void;
  /** Ends a response whose client has left, and behind which nothing seems to be at work. */
  abandon(): void;
  /** Says that the job behind the body has written to it. */
  jobWrote(): void;
  jobEnded(): void;
}
