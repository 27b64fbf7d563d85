// The test copies that file from web-app/.
export { fetchApp as GET, fetchApp as POST } from '@/fetch-app.js';
