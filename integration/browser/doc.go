// Package browser tests the console in a headless Chromium, and skips without one. It holds only
// tests. They are apart from package console so that its users do not download a browser driver.
package browser
