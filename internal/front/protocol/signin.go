package protocol

// TagNoIssuer refuses a sign-in on a host that has no issuer.
const TagNoIssuer = "NoIssuerError"

// PairingCode is OpenCode's code for a pairing link.
type PairingCode struct {
	Code string `json:"code"`
	// ExpiresIn is in seconds.
	ExpiresIn int `json:"expires_in"`
}

// PairingSession is what a pairing code is redeemed for. The token serves as the password.
type PairingSession struct {
	Token string `json:"token"`
}

// DeviceCode begins a sign-in from a terminal. The person enters UserCode at URL.
type DeviceCode struct {
	// DeviceCode is the terminal's secret, with which it asks for the token.
	DeviceCode string `json:"deviceCode"`
	UserCode   string `json:"userCode"`
	URL        string `json:"url"`
	// CompleteURL has the user code in it.
	CompleteURL string `json:"completeURL,omitempty"`
	// ExpiresIn, and the Interval to leave between requests for the token, are in seconds.
	ExpiresIn int `json:"expiresIn"`
	Interval  int `json:"interval"`
}

// DeviceRequest asks for the token of a device code.
type DeviceRequest struct {
	DeviceCode string `json:"deviceCode"`
}

// DeviceAnswer has no token while the person has not approved.
type DeviceAnswer struct {
	Token *Token `json:"token,omitempty"`
	// SlowDown asks for five more seconds between requests, from now on.
	SlowDown bool `json:"slowDown,omitempty"`
}

// SignedOut answers a browser that has signed out.
type SignedOut struct {
	// Basic says that the browser still sends a password or a token that was typed in.
	Basic bool `json:"basic"`
}

// Account names an account at the host's issuer.
type Account struct {
	Subject string `json:"subject"`
}
