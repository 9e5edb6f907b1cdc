// Package browser tests the console in a headless Chromium, and skips without one. It holds only
// tests. They are a module of their own, so that no program that uses Rota depends on a browser driver.
package browser
