// Who is signed in, and what all screens know of the server.
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { ROLES, type Role, type Status } from "./api/types";

export interface Session extends Status {
  /** `scopes` are the limited tokens that may as well. */
  may: (role: Role, scopes?: string[]) => boolean;
  today: string;
  /** Where browsers reach the ads. */
  adsUrl: string;
}

export const OWN_CAMPAIGNS = ["advertiser"];
export const ANY_SCOPE = ["advertiser", "publisher", "dsp"];

export function sessionOf(status: Status): Session {
  const { role: own, scope } = status.caller;
  return {
    ...status,
    may: (role, scopes = []) => ROLES.indexOf(own) >= ROLES.indexOf(role) && (!scope || scopes.includes(scope[0])),
    today: status.time.slice(0, 10),
    adsUrl: status.public_url.replace(/^http:\/\/(0\.0\.0\.0|\[::\]):/, `http://${location.hostname}:`),
  };
}

export const SessionContext = createContext<Session | null>(null);

export function useSession(): Session {
  const session = useContext(SessionContext);
  if (!session) throw new Error("no one is signed in");
  return session;
}
