package mcp

// An Implementation names a client or a server. It is what they say of
// themselves, so decide nothing about security by it.
type Implementation struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
	WebsiteURL  string `json:"websiteUrl,omitempty"`
	Icons       []Icon `json:"icons,omitempty"`
}

// An Icon is a picture that a client may show for a server, tool, prompt or resource.
type Icon struct {
	// Source is an https: or data: URL.
	Source   string `json:"src"`
	MIMEType string `json:"mimeType,omitempty"`
	// Sizes are such as "48x48", or "any".
	Sizes []string `json:"sizes,omitempty"`
	// Theme is "light", "dark" or empty.
	Theme string `json:"theme,omitempty"`
}
